// The stub, filled in as its hints suggest.
#include "tensorcraft/core/launch.hpp"

namespace tensorcraft::kernels {

constexpr int kTile = 32;      // A block moves kTile x kTile elements,
constexpr int kBlockRows = 8;  // with kTile x kBlockRows threads.

template <typename T>
__global__ void transpose_kernel(const T* input, T* output, size_t rows, size_t cols) {
  __shared__ T tile[kTile][kTile + 1];
  const size_t first_row = blockIdx.y * kTile, first_col = blockIdx.x * kTile;
  const int x = threadIdx.x;
  for (int y = threadIdx.y; y < kTile; y += kBlockRows) {
    if (first_row + y < rows && first_col + x < cols)
      tile[y][x] = input[(first_row + y) * cols + first_col + x];
  }
  __syncthreads();

  for (int y = threadIdx.y; y < kTile; y += kBlockRows) {
    if (first_col + y < cols && first_row + x < rows)
      output[(first_col + y) * rows + first_row + x] = tile[x][y];
  }
}

template <typename T>
void transpose(const T* input, T* output, size_t rows, size_t cols, cudaStream_t stream = 0) {
  const dim3 block(kTile, kBlockRows);
  const dim3 grid(ceil_div(cols, kTile), ceil_div(rows, kTile));
  transpose_kernel<<<grid, block, 0, stream>>>(input, output, rows, cols);
  TC_CUDA_CHECK_LAST();
}

}  // namespace tensorcraft::kernels
