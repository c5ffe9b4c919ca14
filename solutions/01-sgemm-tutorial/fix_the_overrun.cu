// y = A x, with one thread per row of A.

#include "cuda_academy/cuda_academy.hpp"

namespace sgemm {

constexpr int kThreadsPerBlock = 128;

__global__ void matvec(const float* a, const float* x, float* y, int rows, int cols) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  // The last row is rows - 1, so the thread with row == rows must leave too.
  if (row >= rows) return;

  const float* a_row = a + static_cast<size_t>(row) * cols;
  // cudaMalloc does not clear memory: y holds whatever was there, so the sum cannot start from it.
  float sum = 0.0f;
  for (int col = 0; col < cols; ++col) {
    sum += a_row[col] * x[col];
  }
  y[row] = sum;
}

void launch(const float* a, const float* x, float* y, int rows, int cols, cudaStream_t stream) {
  const int blocks = cuda_academy::ceil_div(rows, kThreadsPerBlock);
  matvec<<<blocks, kThreadsPerBlock, 0, stream>>>(a, x, y, rows, cols);
  CUDA_CHECK(cudaGetLastError());
}

}  // namespace sgemm
