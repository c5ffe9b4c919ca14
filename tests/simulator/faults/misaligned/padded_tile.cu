// One float of padding cures bank conflicts but breaks the rows' vector stores.
#include <cstdio>

#ifdef FIXED
#define PAD 4
#else
#define PAD 1
#endif

__global__ void column_sums(float* out) {
  __shared__ __align__(16) float tile[4][32 + PAD];
  int row = threadIdx.x / 8, col = threadIdx.x % 8 * 4;
  float4 v = make_float4(row, col, row + col, 1);
  *reinterpret_cast<float4*>(&tile[row][col]) = v;  // finding: misaligned
  __syncthreads();
  float sum = 0;
  for (int r = 0; r < 4; r++) sum += tile[r][threadIdx.x];
  out[threadIdx.x] = sum;
}

int main() {
  float host[32] = {}, *out;
  cudaMalloc(&out, sizeof host);
  column_sums<<<1, 32>>>(out);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  printf("%g %g\n", host[0], host[30]);
}
