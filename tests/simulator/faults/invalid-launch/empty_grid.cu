// Integer division rounds the number of blocks down to zero.
#include <cstdio>

__global__ void iota(int* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] = i;
}

int main() {
  const int n = 100;
  int host[n], *x;
  cudaMalloc(&x, sizeof host);
  cudaMemset(x, 0, sizeof host);
#ifdef FIXED
  int blocks = (n + 255) / 256;
#else
  int blocks = n / 256;
#endif
  iota<<<blocks, 256>>>(x, n);  // finding: invalid-launch
  cudaMemcpy(host, x, sizeof host, cudaMemcpyDeviceToHost);
  printf("%d\n", host[n - 1]);
}
