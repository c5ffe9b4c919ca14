// The event is recorded, but the consumer's stream never waits for it.
#include <cstdio>

__global__ void produce(int* x) {
  x[threadIdx.x] = threadIdx.x;  // related
}

__global__ void consume(const int* x, int* y) {
  y[threadIdx.x] = 2 * x[threadIdx.x];  // finding: race
}

int main() {
  int host[64], *x, *y;
  cudaMalloc(&x, sizeof host);
  cudaMalloc(&y, sizeof host);
  cudaStream_t first, second;
  cudaEvent_t produced;
  cudaStreamCreate(&first);
  cudaStreamCreate(&second);
  cudaEventCreate(&produced);
  produce<<<1, 64, 0, first>>>(x);
  cudaEventRecord(produced, first);
#ifdef FIXED
  cudaStreamWaitEvent(second, produced);
#endif
  consume<<<1, 64, 0, second>>>(x, y);
  cudaMemcpy(host, y, sizeof host, cudaMemcpyDeviceToHost);
  printf("%d\n", host[63]);
}
