// The first program of every textbook, with a size that the block does not divide.
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call)                                               \
  do {                                                            \
    cudaError_t err = (call);                                     \
    if (err != cudaSuccess) {                                     \
      printf("line %d: %s\n", __LINE__, cudaGetErrorString(err)); \
      exit(1);                                                    \
    }                                                             \
  } while (0)

__global__ void vecAdd(const float* A, const float* B, float* C, int n) {
  int i = blockDim.x * blockIdx.x + threadIdx.x;
  if (i < n) C[i] = A[i] + B[i];
}

int main(void) {
  int n = 50001;
  size_t size = n * sizeof(float);
  float *h_A = (float*)malloc(size), *h_B = (float*)malloc(size), *h_C = (float*)malloc(size);
  for (int i = 0; i < n; i++) {
    h_A[i] = i * 0.25f;
    h_B[i] = 1.0f / (i + 1);
  }
  float *d_A, *d_B, *d_C;
  CHECK(cudaMalloc((void**)&d_A, size));
  CHECK(cudaMalloc((void**)&d_B, size));
  CHECK(cudaMalloc((void**)&d_C, size));
  CHECK(cudaMemcpy(d_A, h_A, size, cudaMemcpyHostToDevice));
  CHECK(cudaMemcpy(d_B, h_B, size, cudaMemcpyHostToDevice));
  vecAdd<<<(n + 255) / 256, 256>>>(d_A, d_B, d_C, n);
  CHECK(cudaGetLastError());
  CHECK(cudaMemcpy(h_C, d_C, size, cudaMemcpyDeviceToHost));
  int wrong = 0;
  for (int i = 0; i < n; i++) wrong += h_C[i] != h_A[i] + h_B[i];
  printf("wrong %d, C[2] = %a, last = %a\n", wrong, h_C[2], h_C[n - 1]);
  CHECK(cudaFree(d_A));
  CHECK(cudaFree(d_B));
  CHECK(cudaFree(d_C));
  free(h_A);
  free(h_B);
  free(h_C);
  CHECK(cudaDeviceReset());
  return 0;
}
