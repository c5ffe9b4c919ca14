// The launch passes the host's array instead of its copy.
#include <cstdio>
#include <cstdlib>

__global__ void twice(const float* in, float* out) {
  out[threadIdx.x] = 2 * in[threadIdx.x];  // finding: invalid-pointer
}

int main() {
  size_t size = 32 * sizeof(float);
  float *h_in = (float*)malloc(size), *d_in, *d_out, h_out[32] = {};
  for (int i = 0; i < 32; i++) h_in[i] = i;
  cudaMalloc(&d_in, size);
  cudaMalloc(&d_out, size);
  cudaMemcpy(d_in, h_in, size, cudaMemcpyHostToDevice);
#ifdef FIXED
  twice<<<1, 32>>>(d_in, d_out);
#else
  twice<<<1, 32>>>(h_in, d_out);
#endif
  cudaMemcpy(h_out, d_out, size, cudaMemcpyDeviceToHost);
  printf("%g\n", h_out[31]);
  free(h_in);
}
