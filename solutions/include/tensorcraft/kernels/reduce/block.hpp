/// Reductions across a warp and across a block, and the sum of an array that is built from them.
#pragma once

#include <cstddef>

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/cuda_check.hpp"
#include "tensorcraft/core/launch.hpp"
#include "tensorcraft/memory/aligned_vector.hpp"

namespace tensorcraft::kernels {

/// Adds two values. A thread with nothing to contribute passes 0.
struct Sum {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

/// The larger of two values. Like `fmaxf`, it ignores a NaN.
struct Max {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return ::max(a, b);
  }
};

/// Combines the values of a warp's lanes, and returns the result to each of them.
///
/// All 32 lanes must call it. `op` must be associative and commutative, and `T` a type that
/// `__shfl_sync` takes.
template <typename T, typename Op>
__device__ T warp_reduce(T value, Op op) {
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    value = op(value, __shfl_xor_sync(kFullMask, value, distance));
  }
  return value;
}

/// Combines the values of a block's threads, and returns the same result to each of them.
///
/// Every thread must call it, in a one-dimensional block of whole warps. It may be called again at
/// once. `op` and `T` are as for `warp_reduce`.
template <typename T, typename Op>
__device__ T block_reduce(T value, Op op) {
  __shared__ T partials[kWarpSize];
  const unsigned lane = threadIdx.x % kWarpSize;
  const unsigned warp = threadIdx.x / kWarpSize;
  const unsigned warps = blockDim.x / kWarpSize;

  value = warp_reduce(value, op);
  if (warps == 1) return value;
  if (lane == 0) partials[warp] = value;
  __syncthreads();
  if (lane < warps) value = partials[lane];
  __syncthreads();  // Otherwise a quick warp's next call could overwrite what a slow one reads.

  // Every warp combines the partials for itself, which saves sending the result round. Lanes past
  // the last partial are left out, so `op` needs no neutral value.
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    const T other = __shfl_down_sync(kFullMask, value, distance);
    if (lane + distance < warps) value = op(value, other);
  }
  return __shfl_sync(kFullMask, value, 0);
}

namespace detail {

inline constexpr int kSumThreads = 256;
inline constexpr int kSumVectorsPerThread = 16;

template <typename T, int Width>
__global__ void __launch_bounds__(kSumThreads) sum_tiles(const T* input, float* output, size_t n) {
  using Vector = AlignedVector<T, Width>;
  const size_t vectors = n / Width;
  const size_t first = size_t{blockIdx.x} * kSumThreads * kSumVectorsPerThread + threadIdx.x;

  // Nearly all the additions happen here, where no thread has to talk to another.
  float sum = 0.0f;
#pragma unroll
  for (int step = 0; step < kSumVectorsPerThread; ++step) {
    const size_t index = first + step * kSumThreads;
    const Vector x = index < vectors ? reinterpret_cast<const Vector*>(input)[index] : Vector{};
#pragma unroll
    for (int i = 0; i < Width; ++i) sum += to_float(x[i]);
  }
  if (first < n % Width) sum += to_float(input[vectors * Width + first]);

  sum = block_reduce(sum, Sum{});
  if (threadIdx.x == 0) atomicAdd(output, sum);
}

template <typename T, int Width>
void launch_sum_tiles(const T* input, float* output, size_t n, cudaStream_t stream) {
  const auto blocks =
      static_cast<unsigned>(ceil_div(n, kSumThreads * kSumVectorsPerThread * Width));
  sum_tiles<T, Width><<<blocks, kSumThreads, 0, stream>>>(input, output, n);
  TC_CUDA_CHECK_LAST();
}

}  // namespace detail

/// Writes the sum of `n` elements to `*output`, which is in device memory. An empty sum is 0.
///
/// The additions are in `float`. Blocks add their shares in the order in which they finish, so the
/// last bits may differ between runs.
template <typename T>
void reduce_sum(const T* input, float* output, size_t n, cudaStream_t stream = 0) {
  TC_REQUIRE(output && (input || n == 0), "a pointer is null");
  TC_CUDA_CHECK(cudaMemsetAsync(output, 0, sizeof(float), stream));
  if (n == 0) return;
  if (is_aligned<16>(input)) {
    detail::launch_sum_tiles<T, 16 / sizeof(T)>(input, output, n, stream);
  } else {
    detail::launch_sum_tiles<T, 1>(input, output, n, stream);
  }
}

}  // namespace tensorcraft::kernels
