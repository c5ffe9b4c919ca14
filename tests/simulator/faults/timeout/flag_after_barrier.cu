// One warp waits for a flag that the other sets only after a barrier that needs them both.
#include <cstdio>

__global__ void handshake(int* flag) {
  if (threadIdx.x == 0) {
    while (atomicAdd(flag, 0) == 0) continue;  // finding: timeout
  }
#ifdef FIXED
  if (threadIdx.x == 32) atomicExch(flag, 1);
  __syncthreads();
#else
  __syncthreads();
  if (threadIdx.x == 32) atomicExch(flag, 1);
#endif
}

int main() {
  int* flag;
  cudaMalloc(&flag, sizeof(int));
  cudaMemset(flag, 0, sizeof(int));
  handshake<<<1, 64>>>(flag);
  printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
}
