// The source and the destination are in each other's places.
#include <cstdio>

__global__ void iota(int* x) { x[threadIdx.x] = threadIdx.x; }

int main() {
  int host[32] = {}, *x;
  cudaMalloc(&x, sizeof host);
  iota<<<1, 32>>>(x);
#ifdef FIXED
  cudaMemcpy(host, x, sizeof host, cudaMemcpyDeviceToHost);
#else
  cudaMemcpy(x, host, sizeof host, cudaMemcpyDeviceToHost);  // finding: api-misuse
#endif
  printf("%d\n", host[31]);
}
