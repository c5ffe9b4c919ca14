// What the stub and its hints lead to.

#include <cstddef>

#include "tensorcraft/core/cuda_check.hpp"
#include "tensorcraft/core/launch.hpp"

namespace tensorcraft::kernels {

constexpr int kThreads = 512;  // Also the number of elements in a tile.

template <typename T>
__device__ T warp_scan(T value) {
  for (unsigned distance = 1; distance < kWarpSize; distance *= 2) {
    const T lower = __shfl_up_sync(kFullMask, value, distance);
    if (threadIdx.x % kWarpSize >= distance) value += lower;
  }
  return value;
}

template <typename T>
__device__ T block_scan(T value, T& total) {
  const int lane = threadIdx.x % kWarpSize, warp = threadIdx.x / kWarpSize;
  __shared__ T warp_totals[kWarpSize];
  const T in_warp = warp_scan(value);
  if (lane == kWarpSize - 1) warp_totals[warp] = in_warp;
  __syncthreads();
  const T mine = lane < kThreads / kWarpSize ? warp_totals[lane] : 0;
  __syncthreads();
  const T through = warp_scan(mine);
  total = __shfl_sync(kFullMask, through, kWarpSize - 1);
  return __shfl_sync(kFullMask, through - mine, warp) + in_warp - value;
}

template <typename T>
__global__ void total_tiles(const T* input, T* totals, size_t n) {
  const size_t i = size_t{blockIdx.x} * kThreads + threadIdx.x;
  T total;
  block_scan(i < n ? input[i] : 0, total);
  if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

template <typename T>
__global__ void scan_totals(T* totals, size_t tiles) {
  T carry = 0, total;
  for (size_t first = 0; first < tiles; first += kThreads) {
    const size_t i = first + threadIdx.x;
    const T before = block_scan(i < tiles ? totals[i] : 0, total);
    if (i < tiles) totals[i] = carry + before;
    carry += total;
  }
}

template <typename T>
__global__ void scan_tiles(const T* input, T* output, const T* starts, size_t n) {
  const size_t i = size_t{blockIdx.x} * kThreads + threadIdx.x;
  T total;
  const T before = block_scan(i < n ? input[i] : 0, total);
  if (i < n) output[i] = starts[blockIdx.x] + before;
}

template <typename T>
void exclusive_scan(const T* input, T* output, size_t n, cudaStream_t stream = 0) {
  const size_t tiles = ceil_div(n, kThreads);
  const StreamScratch<T> starts(tiles, stream);  // Device memory, freed in stream order.

  total_tiles<<<tiles, kThreads, 0, stream>>>(input, starts.data(), n);
  scan_totals<<<1, kThreads, 0, stream>>>(starts.data(), tiles);

  scan_tiles<<<tiles, kThreads, 0, stream>>>(input, output, starts.data(), n);
  TC_CUDA_CHECK_LAST();
}

}  // namespace tensorcraft::kernels
