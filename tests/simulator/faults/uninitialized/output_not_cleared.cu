// The kernel adds to an output that nothing has cleared.
#include <cstdio>

__global__ void accumulate(float* sums, float x) {
  sums[threadIdx.x] += x * threadIdx.x;  // finding: uninitialized
}

int main() {
  float host[64], *sums;
  cudaMalloc(&sums, sizeof host);
#ifdef FIXED
  cudaMemset(sums, 0, sizeof host);
#endif
  accumulate<<<1, 64>>>(sums, 0.5f);
  cudaMemcpy(host, sums, sizeof host, cudaMemcpyDeviceToHost);  // related
  printf("%g\n", host[63]);
}
