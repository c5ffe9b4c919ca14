// Threads past the end leave their shared slots unwritten, and the sum reads them all.
#include <cstdio>

__global__ void sum_squares(int* out, int n) {
  __shared__ int squares[64];
  int t = threadIdx.x;
  if (t < n) squares[t] = t * t;
#ifdef FIXED
  if (t >= n) squares[t] = 0;
#endif
  __syncthreads();
  if (t != 0) return;
  int sum = 0;
  for (int i = 0; i < blockDim.x; i++) sum += squares[i];  // finding: uninitialized
  *out = sum;
}

int main() {
  int sum, *out;
  cudaMalloc(&out, sizeof sum);
  sum_squares<<<1, 64>>>(out, 50);
  cudaMemcpy(&sum, out, sizeof sum, cudaMemcpyDeviceToHost);  // related
  printf("%d\n", sum);
}
