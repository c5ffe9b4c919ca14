// The accumulator is never set, which lets the optimiser drop the sum.
#include <cstdio>

__global__ void row_sums(const int* matrix, int* out) {
#ifdef FIXED
  int sum = 0;
#else
  int sum;
#endif
  for (int col = 0; col < 4; col++) {
    sum += matrix[threadIdx.x * 4 + col];  // finding: uninitialized
  }
  out[threadIdx.x] = sum;
}

int main() {
  int host[128], *matrix, *out;
  for (int i = 0; i < 128; i++) host[i] = i;
  cudaMalloc(&matrix, sizeof host);
  cudaMalloc(&out, 32 * sizeof(int));
  cudaMemset(out, 0, 32 * sizeof(int));
  cudaMemcpy(matrix, host, sizeof host, cudaMemcpyHostToDevice);
  row_sums<<<1, 32>>>(matrix, out);
  cudaMemcpy(host, out, 32 * sizeof(int), cudaMemcpyDeviceToHost);  // related
  printf("%d %d\n", host[0], host[31]);
}
