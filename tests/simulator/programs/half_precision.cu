// Scalar and paired arithmetic in fp16 and bf16, printed as bits.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdio>

struct Result {
  __half2 pair;
  __nv_bfloat162 brain_pair;
  __half scalar;
  __nv_bfloat16 brain;
};

__global__ void compute(Result* out, __half2* total, __half scale) {
  int t = threadIdx.x;
  float x = (t - 13) * 0.37f;
  __half h = __float2half(x);
  __nv_bfloat16 b = __float2bfloat16(x);
  __half2 pair = __hfma2(__floats2half2_rn(x, 1000 * x), __half2half2(scale), __half2half2(h));
  __half2 other = __shfl_xor_sync(0xffffffff, pair, 1);
  out[t].pair = __hmax2(pair, __lowhigh2highlow(other));
  out[t].brain_pair =
      __hfma2(__floats2bfloat162_rn(x, -x), __bfloat162bfloat162(b), __float2bfloat162_rn(1));
  out[t].scalar = h > scale ? __hsub_rn(h, scale) : __habs(__hmul_rn(h, h));
  out[t].brain = __hadd(__hneg(b), __int2bfloat16_rn(__half2int_rd(h) * 3));
  atomicAdd(total, __floats2half2_rn(t, 0.5f));
}

int main() {
  Result host[32], *out;
  __half2 sum, *total;
  cudaMalloc(&out, sizeof host);
  cudaMalloc(&total, sizeof sum);
  cudaMemset(total, 0, sizeof sum);
  compute<<<1, 32>>>(out, total, __float2half(1.7f));
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  cudaMemcpy(&sum, total, sizeof sum, cudaMemcpyDeviceToHost);
  for (int t = 0; t < 32; t += 3) {
    const Result& r = host[t];
    printf("%a %a %a %a %a %a\n", (float)r.pair.x, (float)r.pair.y, (float)r.brain_pair.x,
           (float)r.brain_pair.y, (float)r.scalar, (float)r.brain);
  }
  printf("total %g %g\n", (float)sum.x, (float)sum.y);
}
