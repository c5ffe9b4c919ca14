// An early return leaves the lock held, and the other blocks wait for ever.
#include <cstdio>

__device__ int lock = 0, seats = 2;

__global__ void book() {
  while (atomicCAS(&lock, 0, 1) != 0) continue;  // finding: timeout
  __threadfence();
#ifndef FIXED
  if (seats == 0) return;
#endif
  if (seats > 0) seats--;
  __threadfence();
  atomicExch(&lock, 0);
}

int main() {
  int left;
  book<<<6, 1>>>();
  cudaMemcpyFromSymbol(&left, seats, sizeof left);
  printf("%d\n", left);
}
