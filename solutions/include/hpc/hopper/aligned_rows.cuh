// Making any dense matrix fit for TMA, whose rows must start at multiples of 16 bytes.
#pragma once

#include <cstdint>
#include <type_traits>

#include "hpc/hopper/tensor_map.cuh"
#include "tensorcraft/core/launch.hpp"

namespace hpc {

constexpr int kRepackThreads = 256;
constexpr int kRepackPerThread = 16;
constexpr int kRepackSpan = kRepackThreads * kRepackPerThread;

// A block copies kRepackSpan elements of one row.
template <typename T>
__global__ void repack(const T* __restrict__ from, size_t from_pitch, T* __restrict__ to,
                       size_t to_pitch, int cols) {
  const int spans = cuda_academy::ceil_div(cols, kRepackSpan);
  const size_t row = blockIdx.x / spans;
  const unsigned first = blockIdx.x % spans * kRepackSpan + threadIdx.x;
  T values[kRepackPerThread];
#pragma unroll
  for (int i = 0; i < kRepackPerThread; ++i) {
    const unsigned col = first + i * kRepackThreads;
    if (col < cols) values[i] = from[row * from_pitch + col];
  }
#pragma unroll
  for (int i = 0; i < kRepackPerThread; ++i) {
    const unsigned col = first + i * kRepackThreads;
    if (col < cols) to[row * to_pitch + col] = values[i];
  }
}

// A dense row-major matrix if its rows are aligned, and otherwise a stand-in with padded rows. For
// an input (const T) the stand-in starts as a copy. For an output, call write_back() after the
// kernel. Everything is queued on `stream`, including the release of the stand-in.
template <typename T>
class AlignedRows {
 public:
  AlignedRows(T* matrix, int rows, int cols, cudaStream_t stream)
      : matrix_(matrix),
        rows_(rows),
        cols_(cols),
        pitch_(fits(matrix, cols) ? cols : whole_lines(cols)),
        stream_(stream),
        padded_(fits(matrix, cols) ? 0 : rows * pitch_, stream) {
    if constexpr (std::is_const_v<T>) {
      if (padded_.data()) copy(matrix_, cols_, padded_.data(), pitch_);
    }
  }

  T* data() const { return padded_.data() ? padded_.data() : matrix_; }
  XY size() const { return {cols_, rows_}; }
  size_t pitch_bytes() const { return pitch_ * sizeof(T); }

  // For boxes that are 128 bytes wide, in the layout of wgmma and of store_sums.
  CUtensorMap swizzled_map(int box_rows) const {
    constexpr int kBoxCols = 128 / sizeof(T);
    return make_tensor_map(data(), size(), pitch_bytes(), {kBoxCols, box_rows},
                           CU_TENSOR_MAP_SWIZZLE_128B);
  }

  void write_back() const {
    if (padded_.data()) copy(padded_.data(), pitch_, matrix_, cols_);
  }

 private:
  using Element = std::remove_const_t<T>;

  static bool fits(T* matrix, int cols) {
    return (reinterpret_cast<uintptr_t>(matrix) | cols * sizeof(T)) % kTmaAlignment == 0;
  }

  static size_t whole_lines(int cols) {
    constexpr int kLine = 128 / sizeof(T);
    return static_cast<size_t>(cuda_academy::ceil_div(cols, kLine)) * kLine;
  }

  void copy(const Element* from, size_t from_pitch, Element* to, size_t to_pitch) const {
    const int blocks = rows_ * cuda_academy::ceil_div(cols_, kRepackSpan);
    repack<<<blocks, kRepackThreads, 0, stream_>>>(from, from_pitch, to, to_pitch, cols_);
    CUDA_CHECK(cudaGetLastError());
  }

  T* matrix_;
  int rows_;
  int cols_;
  size_t pitch_;
  cudaStream_t stream_;
  tensorcraft::StreamScratch<Element> padded_;
};

}  // namespace hpc
