// grid-2d: compute out[row][col] = in[row][col] * row_scale[row] + col_shift[col].
//
//   in and out are rows x cols floats, stored row after row. row_scale has `rows` floats and
//   col_shift has `cols`. Both sizes are at least 1, and need not be multiples of anything.
//   You may assume that rows is at most 500000, so that one grid can cover the matrix.
//
// Graded: the right answer at every size, with no access outside an array and no use of unwritten
// memory.

#include "cuda_academy/cuda_academy.hpp"

namespace sgemm {

using cuda_academy::ceil_div;

constexpr int kBlockCols = 32;
constexpr int kBlockRows = 8;

__global__ void scale_shift(const float* in, const float* row_scale, const float* col_shift,
                            float* out, int rows, int cols) {
  // TODO: Work out this thread's column from the .x indices, and its row from the .y indices.

  // TODO: If that element is in the matrix, find its place in memory and compute it.
}

void launch(const float* in, const float* row_scale, const float* col_shift, float* out, int rows,
            int cols, cudaStream_t stream) {
  const dim3 block(kBlockCols, kBlockRows);
  // TODO: Cover the whole matrix. A dim3 is (across, down), and ceil_div rounds up.
  const dim3 grid(1, 1);
  scale_shift<<<grid, block, 0, stream>>>(in, row_scale, col_shift, out, rows, cols);
  CUDA_CHECK(cudaGetLastError());
}

}  // namespace sgemm
