/// A tile in shared memory that both `cp.async` and `ldmatrix` use without bank conflicts.
///
/// The 32 banks hold eight chunks of 16 bytes side by side. `ldmatrix` reads the same chunk of
/// eight rows, and in a plain tile those all lie in the same banks. So each row keeps its chunks in
/// an order of its own, `chunk ^ (row % 8)`:
///
///     row 0   0 1 2 3 4 5 6 7
///     row 1   1 0 3 2 5 4 7 6
///     row 2   2 3 0 1 6 7 4 5      any one chunk is in a different place in each of eight rows
///     row 3   3 2 1 0 7 6 5 4
#pragma once

#include <cuda_fp16.h>

#include "tensorcraft/ptx/async_copy.hpp"

namespace tensorcraft::ptx {

// Elements in 16 bytes.
template <typename T>
constexpr int kChunkOf = 16 / sizeof(T);
constexpr int kChunk = kChunkOf<__half>;

/// `kRows` × `kCols` elements. A row is 64 bytes long, or a multiple of 128.
template <int kRows, int kCols, typename T = __half>
struct alignas(128) SwizzledTile {
  static constexpr int kChunksPerRow = kCols / kChunkOf<T>;
  static_assert(kCols % kChunkOf<T> == 0 && (kChunksPerRow == 4 || kChunksPerRow % 8 == 0));

  /// The chunk that starts at `(row, col)`. `col` is a whole number of chunks.
  __device__ T* chunk(unsigned row, unsigned col) {
    // Rows of four chunks cover the banks in pairs, so a pair shares its order.
    const unsigned order = kChunksPerRow == 4 ? row / 2 % 4 : row % 8;
    // Only the place within eight chunks changes. Saying so lets the compiler fold the rest into a
    // constant offset, where it would otherwise keep a register for each chunk.
    constexpr unsigned kLine = 8 * kChunkOf<T>;
    return &values[row * kCols + col / kLine * kLine + (col % kLine ^ order * kChunkOf<T>)];
  }

  /// All `kThreads` threads of the block start to copy the tile whose first element is at `corner`.
  /// The matrix has `rows` and `cols` left from there, and the rest of the tile becomes zeros.
  /// `corner` is 16-byte aligned, and `stride` and `cols` are whole numbers of chunks.
  template <int kThreads>
  __device__ void start_copy(const T* corner, size_t stride, int rows, int cols) {
    constexpr int kRowsPerPass = kThreads / kChunksPerRow;
    static_assert(kThreads % kChunksPerRow == 0 && kRows % kRowsPerPass == 0);
    const int first_row = threadIdx.x / kChunksPerRow;
    const int col = threadIdx.x % kChunksPerRow * kChunkOf<T>;
    const T* from = corner + first_row * stride + col;
#pragma unroll
    for (int pass = 0; pass < kRows / kRowsPerPass; ++pass, from += kRowsPerPass * stride) {
      const int row = first_row + pass * kRowsPerPass;
      copy_async<16>(chunk(row, col), from, row < rows && col < cols);
    }
  }

  T values[kRows * kCols];
};

}  // namespace tensorcraft::ptx
