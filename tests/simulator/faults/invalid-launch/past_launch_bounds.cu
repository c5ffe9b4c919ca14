// The block grew, and the kernel's launch bounds did not.
#include <cstdio>

#ifdef FIXED
#define MAX_THREADS 256
#else
#define MAX_THREADS 128
#endif

__global__ void __launch_bounds__(MAX_THREADS) iota(int* x) { x[threadIdx.x] = threadIdx.x; }

int main() {
  int host[256], *x;
  cudaMalloc(&x, sizeof host);
  cudaMemset(x, 0, sizeof host);
  iota<<<1, 256>>>(x);  // finding: invalid-launch
  cudaMemcpy(host, x, sizeof host, cudaMemcpyDeviceToHost);
  printf("%d\n", host[255]);
}
