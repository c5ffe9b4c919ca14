// A thread for each element of C. DOWN runs the lanes down its columns.
#include "tensorcraft/core/launch.hpp"

namespace tensorcraft::kernels {

__global__ void multiply(const float* values, const int* col_indices, const int* row_ptrs,
                         const float* B, float* C, int M, int N) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= M * N) return;
  const int row = DOWN ? index % M : index / N, col = DOWN ? index / M : index % N;
  const int end = row_ptrs[row + 1];
  float sum = 0.0f;
  for (int i = row_ptrs[row]; i < end; ++i) sum += values[i] * B[col_indices[i] * N + col];
  C[row * N + col] = sum;
}

template <typename T>
void launch_spmm_csr(const T* values, const int* col_indices, const int* row_ptrs, const T* B, T* C,
                     int M, int, int N, cudaStream_t stream) {
  multiply<<<ceil_div(M * N, 256), 256, 0, stream>>>(values, col_indices, row_ptrs, B, C, M, N);
}

}  // namespace tensorcraft::kernels
