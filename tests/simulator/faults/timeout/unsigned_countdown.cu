// An unsigned stride is never below zero, so halving it never ends the loop.
#include <cstdio>

__global__ void count_levels(int* levels, unsigned stride, unsigned last) {
  for (; stride >= last; stride /= 2) atomicAdd(levels, 1);  // finding: timeout
}

int main() {
  int count, *levels;
  cudaMalloc(&levels, sizeof count);
  cudaMemset(levels, 0, sizeof count);
#ifdef FIXED
  count_levels<<<1, 1>>>(levels, 128, 1);
#else
  count_levels<<<1, 1>>>(levels, 128, 0);
#endif
  cudaMemcpy(&count, levels, sizeof count, cudaMemcpyDeviceToHost);
  printf("%d\n", count);
}
