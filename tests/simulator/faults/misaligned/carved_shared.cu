// Doubles are carved out of dynamic shared memory after an odd number of ints.
#include <cstdio>

__global__ void weigh(double* out, int n) {
  extern __shared__ double memory[];
#ifdef FIXED
  double* weights = memory;
  int* counts = (int*)(weights + n);
#else
  int* counts = (int*)memory;
  double* weights = (double*)(counts + n);
#endif
  int t = threadIdx.x;
  counts[t] = t;
  weights[t] = 0.5 * t;  // finding: misaligned
  __syncthreads();
  out[t] = counts[n - 1 - t] * weights[(t + 1) % n];
}

int main() {
  const int n = 15;
  double host[n] = {}, *out;
  cudaMalloc(&out, sizeof host);
  weigh<<<1, n, n * (sizeof(int) + sizeof(double))>>>(out, n);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  printf("%g\n", host[3]);
}
