/// Counting bytes: the pixels of an image, quantised weights, the digits of a radix sort.
#pragma once

#include <climits>
#include <cstddef>
#include <cstdint>

#include "tensorcraft/core/launch.hpp"
#include "tensorcraft/memory/aligned_vector.hpp"

namespace tensorcraft::kernels {

/// The number of counts that `histogram` writes: one for each value of a byte.
inline constexpr int kHistogramBins = 256;

namespace detail {

inline constexpr int kHistogramThreads = 1024;
using SixteenBytes = AlignedVector<uint32_t, 4>;

// A template, so that several source files may include this header.
template <int Threads>
__global__ void __launch_bounds__(Threads)
    histogram_kernel(const uint8_t* __restrict__ input, unsigned* counts, size_t n) {
  // The block counts in private, with a column for each lane. Column i lies in bank i, so the lanes
  // of a warp never queue for a bank, whatever the data. Warps share the columns: hence atomics.
  __shared__ unsigned table[kHistogramBins][kWarpSize];
  const int lane = threadIdx.x % kWarpSize;
  for (int bin = threadIdx.x / kWarpSize; bin < kHistogramBins; bin += Threads / kWarpSize) {
    table[bin][lane] = 0;
  }
  __syncthreads();

  //   | head, up to a multiple of 16 | whole vectors ... | tail |
  const size_t to_boundary = (16 - reinterpret_cast<uintptr_t>(input) % 16) % 16;
  const size_t head = to_boundary < n ? to_boundary : n;
  const size_t vectors = (n - head) / 16;
  const size_t tail_start = head + vectors * 16;

  const size_t thread = blockIdx.x * Threads + threadIdx.x;
  for (size_t i = thread; i < vectors; i += gridDim.x * Threads) {
    const SixteenBytes words = reinterpret_cast<const SixteenBytes*>(input + head)[i];
#pragma unroll
    for (int byte = 0; byte < 16; ++byte) {
      atomicAdd(&table[words[byte / 4] >> (byte % 4 * 8) & 0xff][lane], 1u);
    }
  }
  if (thread < head) atomicAdd(&table[input[thread]][lane], 1u);
  if (tail_start + thread < n) atomicAdd(&table[input[tail_start + thread]][lane], 1u);
  __syncthreads();

  for (int bin = threadIdx.x; bin < kHistogramBins; bin += Threads) {
    unsigned total = 0;
    // Each lane starts at its own column, which keeps the banks apart here too.
    for (int i = 0; i < kWarpSize; ++i) total += table[bin][(lane + i) % kWarpSize];
    if (total > 0) atomicAdd(&counts[bin], total);
  }
}

}  // namespace detail

/// Sets `counts[v]` to the number of the `n` bytes of `input` that equal `v`, for all 256 values:
/// NumPy's `bincount(input, minlength=256)`. `n` must be below 2³², so that a count cannot
/// overflow.
inline void histogram(const uint8_t* input, unsigned* counts, size_t n, cudaStream_t stream = 0) {
  TC_REQUIRE(counts && (input || n == 0), "a pointer is null");
  TC_REQUIRE(n <= UINT_MAX, "n must be below 2^32");
  TC_CUDA_CHECK(cudaMemsetAsync(counts, 0, kHistogramBins * sizeof(unsigned), stream));
  if (n == 0) return;

  // Every block pays for clearing and merging a table, so launch only as many as run at once.
  constexpr int kThreads = detail::kHistogramThreads;
  const int wanted = ceil_div(n, kThreads * sizeof(detail::SixteenBytes));
  const int resident = 2 * multiprocessor_count();
  const int blocks = wanted < resident ? wanted : resident;
  detail::histogram_kernel<kThreads><<<blocks, kThreads, 0, stream>>>(input, counts, n);
  TC_CUDA_CHECK_LAST();
}

}  // namespace tensorcraft::kernels
