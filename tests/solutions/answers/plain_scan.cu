// One lane looks back, one tile at a time, and the block scans its tile in several steps.

#include <cuda/atomic>

#include "cuda_academy/cuda_academy.hpp"
#include "tensorcraft/kernels/scan/block.hpp"

namespace hpc {

__device__ int look_back(unsigned long long* board, int tile, int total) {
  using Word = cuda::atomic_ref<unsigned long long, cuda::thread_scope_device>;
  int before = 0;
  if (threadIdx.x % 32 == 0) {
    Word(board[tile]).store(1ull << 32 | unsigned(total), cuda::memory_order_relaxed);
    for (int source = tile - 1; source >= 0; --source) {
      unsigned long long post;
      do {
        post = Word(board[source]).load(cuda::memory_order_relaxed);
      } while (post == 0);
      before += int(post);
      if (post >> 32 == 2) break;
    }
    Word(board[tile]).store(2ull << 32 | unsigned(before + total), cuda::memory_order_relaxed);
  }
  return __shfl_sync(0xffffffff, before, 0);
}

constexpr int kThreads = 512, kItems = 16;

__global__ void scan_tiles(const int* input, int* output, int n, unsigned long long* workspace) {
  __shared__ int tile, before_tile;
  if (threadIdx.x == 0) tile = atomicAdd(workspace, 1);
  __syncthreads();
  const int first = tile * kThreads * kItems + threadIdx.x;
  int items[kItems], total = 0;
  for (int i = 0; i < kItems; ++i) {
    items[i] = first + i * kThreads < n ? input[first + i * kThreads] : 0;
  }
  for (int i = 0; i < kItems; ++i) {
    const auto step = tensorcraft::kernels::block_exclusive_scan(items[i]);
    items[i] = total + step.before;
    total += step.total;
  }
  if (threadIdx.x < 32) {
    const int before = look_back(workspace + 1, tile, total);
    if (threadIdx.x == 0) before_tile = before;
  }
  __syncthreads();
  for (int i = 0; i < kItems; ++i) {
    if (first + i * kThreads < n) output[first + i * kThreads] = before_tile + items[i];
  }
}

void exclusive_scan(const int* input, int* output, int n, unsigned long long* workspace,
                    cudaStream_t stream) {
  const int tiles = cuda_academy::ceil_div(n, kThreads * kItems);
  scan_tiles<<<tiles, kThreads, 0, stream>>>(input, output, n, workspace);
}

}  // namespace hpc
