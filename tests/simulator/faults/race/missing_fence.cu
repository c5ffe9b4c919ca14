// A counter says that the partial sums are ready, but no fence publishes them.
#include <cstdio>

__device__ unsigned done = 0;

__global__ void sum_blocks(int* partial, int* total) {
  partial[blockIdx.x] = blockIdx.x + 1;  // related
#ifdef FIXED
  __threadfence();
#endif
  if (atomicAdd(&done, 1) != gridDim.x - 1) return;
#ifdef FIXED
  __threadfence();
#endif
  int sum = 0;
  for (int b = 0; b < gridDim.x; b++) sum += partial[b];  // finding: race
  *total = sum;
}

int main() {
  int sum, *partial, *total;
  cudaMalloc(&partial, 8 * sizeof(int));
  cudaMalloc(&total, sizeof sum);
  sum_blocks<<<8, 1>>>(partial, total);
  cudaMemcpy(&sum, total, sizeof sum, cudaMemcpyDeviceToHost);
  printf("%d\n", sum);
}
