// Some threads go round the loop, and its barrier, once more than others.
#include <cstdio>

__global__ void strided_sum(int* total, int n) {
  __shared__ int sums[64];
  int t = threadIdx.x;
  sums[t] = 0;
  for (int i = t; i < n; i += blockDim.x) {
    sums[t] += i;
#ifndef FIXED
    __syncthreads();  // finding: barrier-divergence
#endif
  }
  __syncthreads();  // related
  if (t == 0) *total = sums[0] + sums[63];
}

int main() {
  int sum, *total;
  cudaMalloc(&total, sizeof sum);
  strided_sum<<<1, 64>>>(total, 160);
  cudaMemcpy(&sum, total, sizeof sum, cudaMemcpyDeviceToHost);
  printf("%d\n", sum);
}
