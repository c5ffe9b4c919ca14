// A shared counter is used by atomics without being set to zero first.
#include <cstdio>

__global__ void count_odd(int* out) {
  __shared__ int counts[2];
#ifdef FIXED
  if (threadIdx.x < 2) counts[threadIdx.x] = 0;
#endif
  __syncthreads();
  atomicAdd(&counts[threadIdx.x % 2], 1);  // finding: uninitialized
  __syncthreads();
  if (threadIdx.x < 2) out[threadIdx.x] = counts[threadIdx.x];
}

int main() {
  int host[2], *out;
  cudaMalloc(&out, sizeof host);
  count_odd<<<1, 99>>>(out);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  printf("%d even, %d odd\n", host[0], host[1]);
}
