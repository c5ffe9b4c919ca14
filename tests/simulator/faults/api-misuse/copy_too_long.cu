// The buffer is allocated in elements and copied in bytes.
#include <cstdio>

int main() {
  const int n = 1000;
  float host[n] = {1, 2, 3}, first = 0, *x;
#ifdef FIXED
  cudaMalloc(&x, n * sizeof(float));
#else
  cudaMalloc(&x, n);
#endif
  cudaMemset(x, 0, sizeof first);
  cudaMemcpy(x, host, sizeof host, cudaMemcpyHostToDevice);  // finding: api-misuse
  cudaMemcpy(&first, x, sizeof first, cudaMemcpyDeviceToHost);
  printf("%g\n", first);
}
