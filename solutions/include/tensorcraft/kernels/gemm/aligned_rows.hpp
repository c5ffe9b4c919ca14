/// Making any dense matrix fit for 16-byte copies.
#pragma once

#include "tensorcraft/core/launch.hpp"
#include "tensorcraft/ptx/swizzled_tile.hpp"

namespace tensorcraft::kernels::detail::matmul {

// A matrix whose rows are `stride` elements apart: whole aligned chunks, with zeros as the padding.
template <typename T>
struct Padded {
  const T* data;
  int stride;
};

// A block copies a row.
template <typename T>
__global__ void pad_rows(const T* matrix, int cols, T* padded, int stride) {
  matrix += static_cast<size_t>(blockIdx.x) * cols;
  padded += static_cast<size_t>(blockIdx.x) * stride;
#pragma unroll 4
  for (int col = threadIdx.x; col < stride; col += blockDim.x) {
    padded[col] = col < cols ? matrix[col] : T{};
  }
}

// The matrix itself if its rows are aligned, and otherwise a padded copy, for work that is queued
// on `stream` while this object lives. One pass to make the copy costs far less than reading the
// matrix an element at a time in every block that needs it.
template <typename T>
class AlignedRows {
 public:
  AlignedRows(const T* matrix, int rows, int cols, cudaStream_t stream)
      : matrix_(matrix),
        stride_(ceil_div(cols, ptx::kChunkOf<T>) * ptx::kChunkOf<T>),
        copy_(stride_ == cols && is_aligned<16>(matrix) ? 0 : size_t{1} * rows * stride_, stream) {
    if (copy_.size() == 0) return;
    pad_rows<<<rows, 256, 0, stream>>>(matrix, cols, copy_.data(), stride_);
    TC_CUDA_CHECK_LAST();
  }

  Padded<T> padded() const { return {copy_.size() ? copy_.data() : matrix_, stride_}; }

 private:
  const T* matrix_;
  int stride_;
  StreamScratch<T> copy_;
};

}  // namespace tensorcraft::kernels::detail::matmul
