// More than 48 KB of dynamic shared memory has to be asked for first.
#include <cstdio>

__global__ void last_of(int* out, int n) {
  extern __shared__ int values[];
  for (int i = threadIdx.x; i < n; i += blockDim.x) values[i] = i;
  __syncthreads();
  if (threadIdx.x == 0) *out = values[n - 1];
}

int main() {
  const int n = 16000, bytes = n * sizeof(int);
  int last, *out;
  cudaMalloc(&out, sizeof last);
  cudaMemset(out, 0, sizeof last);
#ifdef FIXED
  cudaFuncSetAttribute(last_of, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
#endif
  last_of<<<1, 256, bytes>>>(out, n);  // finding: invalid-launch
  cudaMemcpy(&last, out, sizeof last, cudaMemcpyDeviceToHost);
  printf("%d\n", last);
}
