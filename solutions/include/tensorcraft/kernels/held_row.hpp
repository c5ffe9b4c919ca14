/// For kernels that give each row of a matrix to one block, and go over it more than once.
#pragma once

#include <climits>
#include <cstddef>

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/cuda_check.hpp"
#include "tensorcraft/core/launch.hpp"
#include "tensorcraft/memory/aligned_vector.hpp"

namespace tensorcraft::kernels {

/// How many elements of type `T` one 16-byte access moves.
template <typename T>
inline constexpr int kWideAccess = 16 / sizeof(T);

/// The most threads that `plan_rows` gives a block. Put it in the kernel's `__launch_bounds__`.
inline constexpr unsigned kMaxRowThreads = 1024;

/// The most elements that a `HeldRow` keeps in the registers of one thread.
inline constexpr unsigned kHeldPerThread = 32;

/// Loads `Width` elements in one access. `source` must be aligned to their total size.
template <int Width, typename T>
__device__ AlignedVector<float, Width> load_floats(const T* source) {
  const auto stored = *reinterpret_cast<const AlignedVector<T, Width>*>(source);
  AlignedVector<float, Width> values;
#pragma unroll
  for (int i = 0; i < Width; ++i) values[i] = to_float(stored[i]);
  return values;
}

/// Rounds `values` to `T`, and stores them in one access. `target` must be aligned as for a load.
template <int Width, typename T>
__device__ void store_floats(T* target, const AlignedVector<float, Width>& values) {
  AlignedVector<T, Width> stored;
#pragma unroll
  for (int i = 0; i < Width; ++i) stored[i] = from_float<T>(values[i]);
  *reinterpret_cast<AlignedVector<T, Width>*>(target) = stored;
}

/// One thread's share of a row, read once and kept in registers.
///
/// The block's threads take turns along the row, `Width` elements each, so their loads coalesce.
/// A block of 1,024 holds 32,768 elements. Whatever lies beyond is read again on every visit.
template <typename T, int Width>
class HeldRow {
 public:
  /// Starts the loads. `row` and `cols` must suit accesses of `Width` elements.
  __device__ HeldRow(const T* row, unsigned cols) : row_(row), cols_(cols) {
#pragma unroll
    for (unsigned slot = 0; slot < kSlots; ++slot) {
      if (column(slot) >= cols_) break;
      held_[slot] = *reinterpret_cast<const Stored*>(row_ + column(slot));
    }
  }

  /// Calls `visit(col, x)` for each piece of this thread's share, where `x` is an
  /// `AlignedVector<float, Width>` of the elements from column `col` on. A thread may have none.
  template <typename Visit>
  __device__ void for_each(Visit visit) const {
    // Registers have no addresses, so `held_` stays in them only while each index is a constant.
#pragma unroll
    for (unsigned slot = 0; slot < kSlots; ++slot) {
      if (column(slot) >= cols_) return;
      AlignedVector<float, Width> x;
#pragma unroll
      for (int i = 0; i < Width; ++i) x[i] = to_float(held_[slot][i]);
      visit(column(slot), x);
    }
    for (unsigned col = column(kSlots); col < cols_; col += blockDim.x * Width) {
      visit(col, load_floats<Width>(row_ + col));
    }
  }

 private:
  using Stored = AlignedVector<T, Width>;
  static constexpr unsigned kSlots = kHeldPerThread / Width;

  __device__ static unsigned column(unsigned slot) {
    return (slot * blockDim.x + threadIdx.x) * Width;
  }

  const T* row_;
  unsigned cols_;
  Stored held_[kSlots];
};

/// How to launch a kernel that uses `HeldRow`.
struct RowPlan {
  /// One for each row.
  unsigned blocks;
  /// Whole warps, and enough of them to hold a row where a block can.
  unsigned threads;
  /// Whether `Width` may be `kWideAccess<T>`. If not, it must be 1.
  bool wide;
};

/// Plans a launch over `rows` rows of `cols` elements, both from 1 to 2³¹ − 1. `arrays` are all the
/// pointers that the kernel follows along a row. Throws if one is null.
template <typename T, typename... Arrays>
RowPlan plan_rows(size_t rows, size_t cols, const Arrays*... arrays) {
  TC_REQUIRE(rows <= INT_MAX && cols <= INT_MAX, "rows and columns are limited to 2^31 - 1 each");
  TC_REQUIRE((arrays && ...), "a pointer is null");
  const size_t threads = ceil_div(cols, kHeldPerThread * kWarpSize) * kWarpSize;
  return {static_cast<unsigned>(rows),
          threads < kMaxRowThreads ? static_cast<unsigned>(threads) : kMaxRowThreads,
          cols % kWideAccess<T> == 0 && is_aligned<16>(arrays...)};
}

}  // namespace tensorcraft::kernels
