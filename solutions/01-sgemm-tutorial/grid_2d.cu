// out[row][col] = in[row][col] * row_scale[row] + col_shift[col], on a 2-D grid.
//
// Memory has one dimension. A row-major matrix stores its rows end to end:
//
//            col 0  col 1  col 2
//   row 0  [   0      1      2  ]      index = row * cols + col
//   row 1  [   3      4      5  ]

#include "cuda_academy/cuda_academy.hpp"

namespace sgemm {

using cuda_academy::ceil_div;

// x runs along a row, so that neighbouring threads touch neighbouring addresses.
constexpr int kBlockCols = 32;
constexpr int kBlockRows = 8;

// A grid may be 2^31 - 1 blocks wide, but only this many tall.
constexpr int kMaxGridRows = 65535;

__global__ void scale_shift(const float* in, const float* row_scale, const float* col_shift,
                            float* out, int rows, int cols) {
  const int col = blockIdx.x * blockDim.x + threadIdx.x;
  const int first_row = blockIdx.y * blockDim.y + threadIdx.y;
  if (col >= cols) return;

  // This loop runs at most once, unless the matrix is taller than the tallest grid.
  // size_t, because row * cols can be too large for an int even when both factors fit.
  for (size_t row = first_row; row < static_cast<size_t>(rows); row += gridDim.y * blockDim.y) {
    const size_t index = row * cols + col;
    out[index] = in[index] * row_scale[row] + col_shift[col];
  }
}

void launch(const float* in, const float* row_scale, const float* col_shift, float* out, int rows,
            int cols, cudaStream_t stream) {
  const dim3 block(kBlockCols, kBlockRows);
  const dim3 grid(ceil_div(cols, kBlockCols), min(ceil_div(rows, kBlockRows), kMaxGridRows));
  scale_shift<<<grid, block, 0, stream>>>(in, row_scale, col_shift, out, rows, cols);
  CUDA_CHECK(cudaGetLastError());
}

}  // namespace sgemm
