// The host reads managed memory while the kernel may still be running.
#include <cstdio>

__global__ void number_inner_cells(int* cells, int n) {
  const int i = threadIdx.x;
  if (i > 0 && i < n - 1) cells[i] = i;  // related
}

int main() {
  int *cells, sum = 0;
  cudaMallocManaged(&cells, 64 * sizeof(int));
  for (int i = 0; i < 64; i++) cells[i] = 0;
  number_inner_cells<<<1, 64>>>(cells, 64);
#ifdef FIXED
  cudaDeviceSynchronize();
#endif
  for (int i = 0; i < 64; i++) sum += cells[i];  // finding: race
  printf("%d\n", sum);
}
