// block-scan: output[i] = input[0] + ... + input[i - 1], so output[0] = 0.
//
//   Both arrays have n elements, are in device memory, and are aligned as cudaMalloc leaves them.
//   n is at least 1. No sum overflows. Launch on `stream`.
//
// Graded for T = int: the exact answer at every size, with no memory fault and no race. On a GPU,
// at least 0.25 times the reference solution's speed. At n = 262,144:
//
//   global bytes moved, over the fewest possible              at most 2.6
//   times that a thread waits at a barrier, per element       at most 6.5
//   blocks in the launch that loads most                      at least 16

#include <cstddef>

#include "tensorcraft/core/cuda_check.hpp"
#include "tensorcraft/core/launch.hpp"  // kWarpSize, kFullMask, ceil_div, StreamScratch

namespace tensorcraft::kernels {

constexpr int kThreads = 512;  // Also the number of elements in a tile.

// Returns the sum of this lane's value and those of all lower lanes.
template <typename T>
__device__ T warp_scan(T value) {
  // TODO
  return value;
}

// Returns the sum of the values of all lower threads, and gives every thread the block's total.
template <typename T>
__device__ T block_scan(T value, T& total) {
  // TODO
  total = value;
  return warp_scan(value);
}

// TODO: A kernel that writes the total of each tile.

// TODO: A kernel of one block that scans those totals, however many there are.

template <typename T>
__global__ void scan_tiles(const T* input, T* output, const T* starts, size_t n) {
  // TODO: Scan this block's tile, counting up from its start.
}

template <typename T>
void exclusive_scan(const T* input, T* output, size_t n, cudaStream_t stream = 0) {
  const size_t tiles = ceil_div(n, kThreads);
  const StreamScratch<T> starts(tiles, stream);  // Device memory, freed in stream order.

  // TODO: Fill starts.data(), with two launches.

  scan_tiles<<<tiles, kThreads, 0, stream>>>(input, output, starts.data(), n);
  TC_CUDA_CHECK_LAST();
}

}  // namespace tensorcraft::kernels
