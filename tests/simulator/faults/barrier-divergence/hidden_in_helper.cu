// A helper that holds a barrier is called by the first warp only.
#include <cstdio>

__device__ int neighbour(int* scratch, int value) {
  scratch[threadIdx.x] = value;
  __syncthreads();  // finding: barrier-divergence
  return scratch[threadIdx.x ^ 1];
}

__global__ void pair_up(int* out) {
  __shared__ int scratch[64];
  int value = threadIdx.x * 10;
#ifdef FIXED
  int other = neighbour(scratch, value);
  if (threadIdx.x < 32) value += other;
#else
  if (threadIdx.x < 32) value += neighbour(scratch, value);
#endif
  __syncthreads();  // related
  out[threadIdx.x] = value;
}

int main() {
  int host[64], *out;
  cudaMalloc(&out, sizeof host);
  pair_up<<<1, 64>>>(out);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  printf("%d %d\n", host[0], host[63]);
}
