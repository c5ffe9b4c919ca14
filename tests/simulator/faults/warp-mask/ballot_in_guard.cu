// The last warp's spare lanes skip a vote that names them, and go on to other work.
#include <cstdio>

__global__ void count_positive(const int* x, int* counts, int n) {
  const int i = threadIdx.x;
  unsigned votes = 0;
#ifdef FIXED
  votes = __ballot_sync(0xffffffff, i < n && x[i] > 0);
#else
  if (i < n) votes = __ballot_sync(0xffffffff, x[i] > 0);  // finding: warp-mask
#endif
  counts[i] = __popc(votes);  // related
}

int main() {
  int *x, *counts;
  cudaMallocManaged(&x, 40 * sizeof(int));
  cudaMallocManaged(&counts, 64 * sizeof(int));
  for (int i = 0; i < 40; i++) x[i] = i % 3;
  count_positive<<<1, 64>>>(x, counts, 40);
  cudaDeviceSynchronize();
  printf("%d %d\n", counts[0], counts[32]);
}
