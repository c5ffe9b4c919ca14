// The launch asks for shared memory in elements, not bytes.
#include <cstdio>

__global__ void reverse(int* x, int n) {
  extern __shared__ int s[];
  s[threadIdx.x] = threadIdx.x * 3;  // finding: out-of-bounds
  __syncthreads();
  x[threadIdx.x] = s[n - 1 - threadIdx.x];
}

int main() {
  const int n = 32;
  int host[n] = {}, *x;
  cudaMalloc(&x, sizeof host);
#ifdef FIXED
  reverse<<<1, n, n * sizeof(int)>>>(x, n);
#else
  reverse<<<1, n, n>>>(x, n);
#endif
  cudaMemcpy(host, x, sizeof host, cudaMemcpyDeviceToHost);
  printf("%d %d\n", host[0], host[n - 1]);
}
