// Memory from cudaMallocAsync exists in its own stream's order, and the other stream does not wait.
#include <cstdio>

__global__ void fill(int* x) {
  x[threadIdx.x] = threadIdx.x;  // finding: race
}

int main() {
  int host[64], *x;
  cudaStream_t first, second;
  cudaEvent_t allocated;
  cudaStreamCreate(&first);
  cudaStreamCreate(&second);
  cudaEventCreate(&allocated);
  cudaMallocAsync(&x, sizeof host, first);  // related
  cudaEventRecord(allocated, first);
#ifdef FIXED
  cudaStreamWaitEvent(second, allocated);
#endif
  fill<<<1, 64, 0, second>>>(x);
  cudaMemcpy(host, x, sizeof host, cudaMemcpyDeviceToHost);
  printf("%d\n", host[63]);
}
