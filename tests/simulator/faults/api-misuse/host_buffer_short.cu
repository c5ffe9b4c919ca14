// The host's buffer is sized in elements, and the copy in bytes.
#include <cstdio>
#include <cstdlib>

__global__ void fill(int* x) { x[threadIdx.x] = threadIdx.x; }

int main() {
  const int n = 256;
#ifdef FIXED
  int* host = (int*)malloc(n * sizeof(int));
#else
  int* host = (int*)malloc(n);
#endif
  int* x;
  cudaMalloc(&x, n * sizeof(int));
  fill<<<1, n>>>(x);
  cudaMemcpy(host, x, n * sizeof(int), cudaMemcpyDeviceToHost);  // finding: api-misuse
  printf("%d\n", host[5]);
}
