// The grid-stride loop steps by blockIdx instead of gridDim, which is zero in the first block.
#include <cstdio>

__global__ void count(int* bins, int n) {
  int first = blockIdx.x * blockDim.x + threadIdx.x;
#ifdef FIXED
  int stride = gridDim.x * blockDim.x;
#else
  int stride = blockIdx.x * blockDim.x;
#endif
  for (int i = first; i < n; i += stride) atomicAdd(&bins[i % 4], 1);  // finding: timeout
}

int main() {
  int host[4], *bins;
  cudaMalloc(&bins, sizeof host);
  cudaMemset(bins, 0, sizeof host);
  count<<<2, 32>>>(bins, 1000);
  cudaMemcpy(host, bins, sizeof host, cudaMemcpyDeviceToHost);
  printf("%d\n", host[0]);
}
