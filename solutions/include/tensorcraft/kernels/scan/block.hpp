/// Prefix sums across a warp and across a block, and the scan of an array that is built from them.
#pragma once

#include <cstddef>
#include <type_traits>

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/cuda_check.hpp"
#include "tensorcraft/core/launch.hpp"
#include "tensorcraft/memory/aligned_vector.hpp"

namespace tensorcraft::kernels {

/// The sum of the values of this lane and of all lower ones. All 32 lanes must call it, in a
/// one-dimensional block.
template <typename T>
__device__ T warp_inclusive_scan(T value) {
  const unsigned lane = threadIdx.x % kWarpSize;
#pragma unroll
  for (unsigned distance = 1; distance < kWarpSize; distance *= 2) {
    const T lower = __shfl_up_sync(kFullMask, value, distance);
    if (lane >= distance) value += lower;
  }
  return value;
}

/// What `block_exclusive_scan` tells a thread.
template <typename T>
struct Prefix {
  /// The sum of the values of all lower threads: 0 in thread 0.
  T before;
  /// The sum over the whole block: the same in every thread.
  T total;
};

/// Scans the values of a block's threads, in the order of `threadIdx.x`.
///
/// Every thread must call it, in a one-dimensional block of whole warps. It may be called again at
/// once.
template <typename T>
__device__ Prefix<T> block_exclusive_scan(T value) {
  __shared__ T warp_totals[kWarpSize];
  const unsigned lane = threadIdx.x % kWarpSize;
  const unsigned warp = threadIdx.x / kWarpSize;

  const T in_warp = warp_inclusive_scan(value);
  if (lane == kWarpSize - 1) warp_totals[warp] = in_warp;
  __syncthreads();
  const T of_warps = warp_inclusive_scan(lane < blockDim.x / kWarpSize ? warp_totals[lane] : T{});
  __syncthreads();  // Otherwise a quick warp's next call could overwrite what a slow one reads.

  // Exclusive sums come from the neighbour. `in_warp - value` would do for integers, but a large
  // float does not give back the small ones that it has swallowed.
  const T lower_lanes = __shfl_up_sync(kFullMask, in_warp, 1);
  const T lower_warps = __shfl_sync(kFullMask, of_warps, warp > 0 ? warp - 1 : 0);
  return {(warp > 0 ? lower_warps : T{}) + (lane > 0 ? lower_lanes : T{}),
          __shfl_sync(kFullMask, of_warps, kWarpSize - 1)};
}

namespace detail {

// A block takes one segment of the array, a tile at a time. A thread has neighbouring items.
inline constexpr int kScanThreads = 256;
inline constexpr int kScanItems = 4;
inline constexpr int kScanTile = kScanThreads * kScanItems;
inline constexpr size_t kScanSegment = 8 * kScanTile;

template <typename T>
using ScanSum = std::conditional_t<std::is_integral_v<T>, T, float>;

template <typename T>
__device__ ScanSum<T> to_scan_sum(T x) {
  if constexpr (std::is_integral_v<T>) {
    return x;
  } else {
    return to_float(x);
  }
}

template <typename T>
__device__ T from_scan_sum(ScanSum<T> sum) {
  if constexpr (std::is_integral_v<T>) {
    return sum;
  } else {
    return from_float<T>(sum);
  }
}

template <typename T>
using ScanItems = AlignedVector<T, kScanItems>;

// Items past the end are 0, which changes no sum.
template <typename T>
__device__ ScanItems<T> load_scan_items(const T* input, size_t first, size_t n) {
  if (first + kScanItems <= n && is_aligned<sizeof(ScanItems<T>)>(input)) {
    return *reinterpret_cast<const ScanItems<T>*>(input + first);
  }
  ScanItems<T> items{};
  for (int i = 0; i < kScanItems; ++i) {
    if (first + i < n) items[i] = input[first + i];
  }
  return items;
}

template <typename T>
__device__ void store_scan_items(T* output, size_t first, size_t n, ScanItems<T> items) {
  if (first + kScanItems <= n && is_aligned<sizeof(ScanItems<T>)>(output)) {
    *reinterpret_cast<ScanItems<T>*>(output + first) = items;
    return;
  }
  for (int i = 0; i < kScanItems; ++i) {
    if (first + i < n) output[first + i] = items[i];
  }
}

template <typename T>
__global__ void total_segments(const T* input, ScanSum<T>* totals, size_t n) {
  const size_t first = blockIdx.x * kScanSegment + threadIdx.x;
  ScanSum<T> sum{};
#pragma unroll
  for (size_t offset = 0; offset < kScanSegment; offset += kScanThreads) {
    if (first + offset < n) sum += to_scan_sum(input[first + offset]);
  }
  const ScanSum<T> total = block_exclusive_scan(sum).total;
  if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

// Block b scans segment b, and counts up from starts[b], or from 0 if `starts` is null.
template <typename T>
__global__ void scan_segments(const T* input, T* output, size_t n, size_t segment,
                              const ScanSum<T>* starts) {
  const size_t begin = blockIdx.x * segment;
  ScanSum<T> carry = starts ? starts[blockIdx.x] : ScanSum<T>{};
  for (size_t tile = begin; tile < begin + segment && tile < n; tile += kScanTile) {
    const size_t first = tile + threadIdx.x * kScanItems;
    ScanItems<T> items = load_scan_items(input, first, n);
    ScanSum<T> sum{};
    for (int i = 0; i < kScanItems; ++i) sum += to_scan_sum(items[i]);

    const auto [before, total] = block_exclusive_scan(sum);
    ScanSum<T> running = carry + before;
    for (int i = 0; i < kScanItems; ++i) {
      const ScanSum<T> item = to_scan_sum(items[i]);
      items[i] = from_scan_sum<T>(running);
      running += item;
    }
    store_scan_items(output, first, n, items);
    carry += total;
  }
}

}  // namespace detail

/// `output[i] = input[0] + ... + input[i - 1]`, so `output[0]` is 0. `output` may be `input`.
///
/// `T` is an integer of 32 or 64 bits, or a floating-point type, which is summed in `float`. The
/// order of the additions is fixed, so every run gives the same bits. Arrays of more than 8,192
/// elements take three launches, and a little scratch memory from `StreamScratch`.
template <typename T>
void exclusive_scan(const T* input, T* output, size_t n, cudaStream_t stream = 0) {
  using namespace detail;
  if (n == 0) return;
  TC_REQUIRE(input && output, "a pointer is null");
  const auto segments = static_cast<unsigned>(ceil_div(n, kScanSegment));

  const StreamScratch<ScanSum<T>> scratch(segments > 1 ? segments : 0, stream);
  ScanSum<T>* starts = scratch.data();
  if (segments > 1) {
    total_segments<<<segments, kScanThreads, 0, stream>>>(input, starts, n);
    // The totals are few, so one block scans them all, as one segment.
    scan_segments<<<1, kScanThreads, 0, stream>>>(starts, starts, segments, segments, nullptr);
  }
  scan_segments<<<segments, kScanThreads, 0, stream>>>(input, output, n, kScanSegment, starts);
  TC_CUDA_CHECK_LAST();
}

}  // namespace tensorcraft::kernels
