// Makes calls that fail on purpose and prints their codes. None of these errors is sticky.
#include <cstdio>

#define SHOW(call) show(#call, call)

void show(const char* what, cudaError_t error) {
  printf("%s: %d %s (%s)\n", what, error, cudaGetErrorName(error), cudaGetErrorString(error));
}

__global__ void fill(int* x) { x[threadIdx.x] = 7; }

int main() {
  int *x, *huge, host[64] = {};
  SHOW(cudaMalloc(&x, 32 * sizeof(int)));
  SHOW(cudaMalloc(&huge, size_t{1} << 50));
  SHOW(cudaPeekAtLastError());
  SHOW(cudaGetLastError());
  SHOW(cudaGetLastError());
  SHOW(cudaSetDevice(99));
  SHOW(cudaFree(nullptr));
  SHOW(cudaFree(host));
  SHOW(cudaMemcpy(x, host, sizeof host, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(x, host, 4, static_cast<cudaMemcpyKind>(9)));
  SHOW(cudaMemcpy(x, host, 0, cudaMemcpyHostToDevice));
  SHOW(cudaMemset(nullptr, 0, 4));
  SHOW(cudaGetLastError());
  fill<<<1, 2048>>>(x);
  SHOW(cudaGetLastError());
  fill<<<0, 32>>>(x);
  SHOW(cudaGetLastError());
  fill<<<1, 32, 100000>>>(x);
  SHOW(cudaGetLastError());
  cudaEvent_t never;
  float ms;
  cudaEventCreate(&never);
  SHOW(cudaEventElapsedTime(&ms, never, never));
  fill<<<1, 32>>>(x);
  SHOW(cudaMemcpy(host, x, 32 * sizeof(int), cudaMemcpyDeviceToHost));
  printf("%d\n", host[31]);
  SHOW(cudaFree(x));
  SHOW(cudaFree(x));
}
