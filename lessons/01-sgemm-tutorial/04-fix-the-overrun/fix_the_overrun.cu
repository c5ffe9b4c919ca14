// fix-the-overrun: this computes y = A x, and on a GPU it often gives the right answer. It is still
// wrong. Grade it, read the findings and repair it.
//
//   A is rows x cols floats, row-major; x has `cols` floats; y has `rows` floats and is the
//   output. Both sizes are at least 1.
//
// Graded: the right answer at every size, with no access outside an array and no use of unwritten
// memory.

#include "cuda_academy/cuda_academy.hpp"

namespace sgemm {

constexpr int kThreadsPerBlock = 128;

__global__ void matvec(const float* a, const float* x, float* y, int rows, int cols) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row > rows) return;

  const float* a_row = a + static_cast<size_t>(row) * cols;
  for (int col = 0; col < cols; ++col) {
    y[row] += a_row[col] * x[col];
  }
}

void launch(const float* a, const float* x, float* y, int rows, int cols, cudaStream_t stream) {
  const int blocks = cuda_academy::ceil_div(rows, kThreadsPerBlock);
  matvec<<<blocks, kThreadsPerBlock, 0, stream>>>(a, x, y, rows, cols);
  CUDA_CHECK(cudaGetLastError());
}

}  // namespace sgemm
