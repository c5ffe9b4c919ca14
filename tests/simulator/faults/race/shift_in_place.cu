// __syncthreads orders one block, but the element at its edge belongs to the next.
#include <cstdio>

__global__ void shift(const int* in, int* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  int right = in[(i + 1) % n];  // related
  __syncthreads();
  out[i] = right;  // finding: race
}

int main() {
  int host[128], *in, *out;
  for (int i = 0; i < 128; i++) host[i] = i;
  cudaMalloc(&in, sizeof host);
  cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice);
#ifdef FIXED
  cudaMalloc(&out, sizeof host);
#else
  out = in;
#endif
  shift<<<2, 64>>>(in, out, 128);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  printf("%d %d\n", host[63], host[127]);
}
