// Lanes past the end return early, and the reduction then shuffles values from them.
#include <cstdio>

__global__ void warp_sum(int* total, int n) {
  int t = threadIdx.x;
#ifndef FIXED
  if (t >= n) return;
#endif
  int sum = t < n ? t + 1 : 0;
  for (int d = 16; d > 0; d /= 2) {
    sum += __shfl_down_sync(0xffffffff, sum, d);  // finding: warp-mask
  }
  if (t == 0) *total = sum;
}

int main() {
  int sum, *total;
  cudaMalloc(&total, sizeof sum);
  warp_sum<<<1, 32>>>(total, 20);
  cudaMemcpy(&sum, total, sizeof sum, cudaMemcpyDeviceToHost);
  printf("%d\n", sum);
}
