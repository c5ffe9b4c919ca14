// Eight lanes shuffle with the full mask while the others wait at the block's barrier.
#include <cstdio>

#ifdef FIXED
const unsigned kMask = 0xff;
#else
const unsigned kMask = 0xffffffff;
#endif

__global__ void sum_of_eight(int* out) {
  __shared__ int total;
  int t = threadIdx.x, sum = t + 1;
  if (t < 8) {
    for (int m = 4; m > 0; m /= 2) {
      sum += __shfl_xor_sync(kMask, sum, m);  // finding: warp-mask
    }
    if (t == 0) total = sum;
  }
  __syncthreads();
  out[t] = total;
}

int main() {
  int host[64] = {}, *out;
  cudaMalloc(&out, sizeof host);
  sum_of_eight<<<1, 64>>>(out);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  printf("%d\n", host[63]);
}
