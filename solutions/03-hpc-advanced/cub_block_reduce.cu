// The sum and the maximum of some integers in one pass. Three levels, each with its own tool:
//
//   thread   a loop over a cuda::std::span, into registers
//   block    cub::BlockReduce
//   grid     cuda::atomic_ref, from one thread of each block

#include <climits>
#include <cub/block/block_reduce.cuh>
#include <cuda/atomic>
#include <cuda/std/span>

#include "cuda_academy/cuda_academy.hpp"

namespace hpc {

constexpr int kThreads = 256;
// Enough that the loads, not the two block reductions, take most of a block's time.
constexpr int kValuesPerThread = 32;
constexpr int kValuesPerBlock = kThreads * kValuesPerThread;

__global__ void start(long long* total, long long* largest) {
  *total = 0;
  *largest = LLONG_MIN;
}

__global__ void __launch_bounds__(kThreads)
    reduce(cuda::std::span<const int> values, long long* total, long long* largest) {
  using BlockReduce = cub::BlockReduce<long long, kThreads>;
  __shared__ BlockReduce::TempStorage storage;

  // A thread with no value still takes part in the reductions, with values that change nothing.
  long long sum = 0;
  int maximum = INT_MIN;
  const size_t first = size_t{blockIdx.x} * kValuesPerBlock + threadIdx.x;
#pragma unroll
  for (int step = 0; step < kValuesPerThread; ++step) {
    const size_t index = first + step * kThreads;
    const bool inside = index < values.size();
    const int value = inside ? values[index] : 0;
    sum += value;
    if (inside) maximum = max(maximum, value);
  }

  const long long block_sum = BlockReduce(storage).Sum(sum);
  __syncthreads();  // Thread 0 may still be reading the storage that the next call writes.
  const auto larger = [](long long a, long long b) { return max(a, b); };
  const long long block_maximum = BlockReduce(storage).Reduce(maximum, larger);

  // Only thread 0 holds the results. Relaxed is enough, as nobody reads until the kernel has ended.
  if (threadIdx.x == 0) {
    using Atomic = cuda::atomic_ref<long long, cuda::thread_scope_device>;
    Atomic(*total).fetch_add(block_sum, cuda::memory_order_relaxed);
    Atomic(*largest).fetch_max(block_maximum, cuda::memory_order_relaxed);
  }
}

void sum_and_max(cuda::std::span<const int> values, long long* total, long long* largest,
                 cudaStream_t stream) {
  // A launch of its own, because inside `reduce` no block is sure to run before the others.
  start<<<1, 1, 0, stream>>>(total, largest);
  const int blocks = cuda_academy::ceil_div(static_cast<int>(values.size()), kValuesPerBlock);
  reduce<<<blocks, kThreads, 0, stream>>>(values, total, largest);
  CUDA_CHECK(cudaGetLastError());
}

}  // namespace hpc
