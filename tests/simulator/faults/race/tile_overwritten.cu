// The second barrier is missing: fast warps load the next tile while slow ones read this one.
#include <cstdio>

__global__ void row_products(const float* x, float* out, int n) {
  __shared__ float tile[64];
  float sum = 0;
  for (int base = 0; base < n; base += 64) {
    tile[threadIdx.x] = x[base + threadIdx.x];  // finding: race
    __syncthreads();
    for (int k = 0; k < 64; k++) {
      sum += tile[k] * threadIdx.x;  // related
    }
#ifdef FIXED
    __syncthreads();
#endif
  }
  out[threadIdx.x] = sum;
}

int main() {
  float host[256], *x, *out;
  for (int i = 0; i < 256; i++) host[i] = i;
  cudaMalloc(&x, sizeof host);
  cudaMalloc(&out, 64 * sizeof(float));
  cudaMemcpy(x, host, sizeof host, cudaMemcpyHostToDevice);
  row_products<<<1, 64>>>(x, out, 256);
  cudaMemcpy(host, out, 64 * sizeof(float), cudaMemcpyDeviceToHost);
  printf("%g %g\n", host[1], host[63]);
}
