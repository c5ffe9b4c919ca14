// Thread 0 sets a shared flag and the rest read it at once; the optimiser folds it to a constant.
#include <cstdio>

__global__ void mark(int* out) {
  __shared__ int ready;
  if (threadIdx.x == 0) {
    ready = 1;  // related
  }
#ifdef FIXED
  __syncthreads();
#endif
  out[threadIdx.x] = ready;  // finding: race
}

int main() {
  int host[64], *out;
  cudaMalloc(&out, sizeof host);
  mark<<<1, 64>>>(out);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  printf("%d %d\n", host[0], host[63]);
}
