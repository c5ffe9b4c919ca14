// Managed memory is sized in elements, so the host's own loop runs off its end.
#include <cstdio>

__global__ void twice(float* x) { x[threadIdx.x] *= 2; }

int main() {
  const int n = 512;
  float* x;
#ifdef FIXED
  cudaMallocManaged(&x, n * sizeof(float));
#else
  cudaMallocManaged(&x, n);
#endif
  for (int i = 0; i < n; i++) x[i] = i;  // finding: out-of-bounds
  twice<<<1, n>>>(x);
  cudaDeviceSynchronize();
  printf("%.0f\n", x[n - 1]);
}
