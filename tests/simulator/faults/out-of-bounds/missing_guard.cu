// The grid is rounded up, and the spare threads are not turned away.
#include <cstdio>

__global__ void fill(float* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
#ifdef FIXED
  if (i >= n) return;
#endif
  x[i] = 0.5f * i;  // finding: out-of-bounds
}

int main() {
  const int n = 1000;
  float host[n], *x;
  cudaMalloc(&x, sizeof host);
  fill<<<(n + 255) / 256, 256>>>(x, n);
  cudaMemcpy(host, x, sizeof host, cudaMemcpyDeviceToHost);
  printf("%g\n", host[n - 1]);
}
