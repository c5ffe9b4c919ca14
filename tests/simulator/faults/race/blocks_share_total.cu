// One thread of each block adds to a global total without an atomic.
#include <cstdio>

__global__ void count_multiples(int* total, int divisor) {
  int count = __syncthreads_count((blockIdx.x * blockDim.x + threadIdx.x) % divisor == 0);
  if (threadIdx.x != 0) return;
#ifdef FIXED
  atomicAdd(total, count);
#else
  *total += count;  // finding: race
#endif
}

int main() {
  int count, *total;
  cudaMalloc(&total, sizeof count);
  cudaMemset(total, 0, sizeof count);
  count_multiples<<<4, 64>>>(total, 7);
  cudaMemcpy(&count, total, sizeof count, cudaMemcpyDeviceToHost);
  printf("%d\n", count);
}
