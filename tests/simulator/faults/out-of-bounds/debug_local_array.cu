// The loop reads one element past a local array, which the optimiser keeps in registers.
#include <cstdio>

__global__ void sum_powers(float* out) {
  float powers[4];
  for (int k = 0; k < 4; k++) powers[k] = threadIdx.x << k;
  float sum = 0;
#ifdef FIXED
  for (int k = 0; k < 4; k++) {
#else
  for (int k = 0; k <= 4; k++) {
#endif
    sum += powers[k];  // finding: out-of-bounds
  }
  out[threadIdx.x] = sum;
}

int main() {
  float host[32], *out;
  cudaMalloc(&out, sizeof host);
  cudaMemset(out, 0, sizeof host);
  sum_powers<<<1, 32>>>(out);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  printf("%g\n", host[31]);
}
