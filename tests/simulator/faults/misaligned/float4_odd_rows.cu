// Rows of 30 floats do not all start on a 16-byte boundary.
#include <cstdio>

#ifdef FIXED
const int kStride = 32;
#else
const int kStride = 30;
#endif

__global__ void first_four(const float* matrix, float* out, int stride) {
  const float* row = matrix + threadIdx.x * stride;
  float4 v = *(const float4*)row;  // finding: misaligned
  out[threadIdx.x] = v.x + v.y + v.z + v.w;
}

int main() {
  float host[8 * kStride], *matrix, *out;
  for (int i = 0; i < 8 * kStride; i++) host[i] = i / kStride;
  cudaMalloc(&matrix, sizeof host);
  cudaMalloc(&out, 8 * sizeof(float));
  cudaMemcpy(matrix, host, sizeof host, cudaMemcpyHostToDevice);
  first_four<<<1, 8>>>(matrix, out, kStride);
  cudaMemcpy(host, out, 8 * sizeof(float), cudaMemcpyDeviceToHost);
  printf("%g\n", host[7]);
}
