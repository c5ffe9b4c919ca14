/// Small arrays that a thread loads or stores with one instruction.
#pragma once

#include <cuda_fp16.h>

namespace tensorcraft {

/// `N` values of `T`, aligned to their total size, which must be a power of two. The alignment lets
/// the compiler move up to 16 bytes at once.
///
/// It is a promise, too: cast a pointer to `AlignedVector<T, N>*` only if its address is a multiple
/// of `sizeof(T) * N`, which `is_aligned` tests.
template <typename T, int N>
struct alignas(sizeof(T) * N) AlignedVector {
  /// The values.
  T val[N];

  /// Value `i`, unchecked.
  __host__ __device__ T& operator[](int i) { return val[i]; }

  /// Value `i`, unchecked.
  __host__ __device__ const T& operator[](int i) const { return val[i]; }
};

/// Four floats: 16 bytes.
using float4_aligned = AlignedVector<float, 4>;

/// Eight halves: 16 bytes.
using half8_aligned = AlignedVector<__half, 8>;

}  // namespace tensorcraft
