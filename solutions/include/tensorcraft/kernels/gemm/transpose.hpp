/// Matrix transposition through shared memory, so that loads and stores both run along rows.
#pragma once

#include <climits>
#include <cstddef>

#include "tensorcraft/core/launch.hpp"

namespace tensorcraft::kernels {

namespace detail {

// A block of 64 x 8 threads moves a 64 x 64 tile. Each thread has eight loads under way at once,
// which it takes to keep memory busy with such narrow accesses.
// Elements of more than 8 bytes get a smaller tile, to fit shared memory.
template <typename T>
inline constexpr int kTransposeTile = sizeof(T) <= 8 ? 64 : 32;
inline constexpr int kTransposeRows = 8;

template <typename T>
__global__ void transpose_kernel(const T* __restrict__ input, T* __restrict__ output, size_t rows,
                                 size_t cols) {
  constexpr int kTile = kTransposeTile<T>;
  static_assert(kTile % kTransposeRows == 0);
  // One bank of padding makes each row start a bank later, so a column lies in 32 different banks.
  constexpr int kPadding = ceil_div(4, sizeof(T));
  __shared__ T tile[kTile][kTile + kPadding];

  // Blocks are numbered along x alone, because gridDim.y stops at 65535. They go down the input, so
  // that the blocks which share a sector of the output write it at nearly the same time.
  const unsigned tiles_down = ceil_div(rows, kTile);
  const size_t first_row = static_cast<size_t>(blockIdx.x % tiles_down) * kTile;
  const size_t first_col = static_cast<size_t>(blockIdx.x / tiles_down) * kTile;

  const int x = threadIdx.x;
#pragma unroll
  for (int step = 0; step < kTile; step += kTransposeRows) {
    const int y = step + threadIdx.y;
    const size_t row = first_row + y, col = first_col + x;
    if (row < rows && col < cols) tile[y][x] = input[row * cols + col];
  }
  __syncthreads();

  // x ran along a row of the input. Now it runs along a row of the output: down the tile.
#pragma unroll
  for (int step = 0; step < kTile; step += kTransposeRows) {
    const int y = step + threadIdx.y;
    const size_t row = first_row + x, col = first_col + y;
    if (row < rows && col < cols) output[col * rows + row] = tile[x][y];
  }
}

}  // namespace detail

/// Writes the transpose of the `rows` x `cols` matrix `input` to the `cols` x `rows` matrix
/// `output`. Both are row-major, and they must not overlap. `T` is any trivial type of up to 32
/// bytes.
template <typename T>
void transpose(const T* input, T* output, size_t rows, size_t cols, cudaStream_t stream = 0) {
  if (rows == 0 || cols == 0) return;
  TC_REQUIRE(input && output, "a pointer is null");
  TC_REQUIRE(input != output, "the output must not be the input");
  constexpr int kTile = detail::kTransposeTile<T>;
  const size_t tiles_down = ceil_div(rows, kTile);
  const size_t tiles_across = ceil_div(cols, kTile);
  TC_REQUIRE(tiles_down <= INT_MAX / tiles_across, "the matrix has more tiles than a grid holds");

  const dim3 block(kTile, detail::kTransposeRows);
  const unsigned blocks = tiles_down * tiles_across;
  detail::transpose_kernel<<<blocks, block, 0, stream>>>(input, output, rows, cols);
  TC_CUDA_CHECK_LAST();
}

}  // namespace tensorcraft::kernels
