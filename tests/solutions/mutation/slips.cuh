// The code that operators.py puts in front of a mutant. Each part is a slip that people make,
// written so that it fits any kernel.
#include <cuda_runtime.h>

namespace slip {

inline dim3 capped(dim3 grid, unsigned most) {
  return dim3(grid.x < most ? grid.x : most, grid.y, grid.z);
}

inline unsigned sm_count() {
  int count = 0;
  cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, 0);
  return count;
}

inline dim3 swapped(dim3 grid) { return dim3(grid.y, grid.x, grid.z); }

__device__ inline unsigned blocks() { return gridDim.x * gridDim.y * gridDim.z; }

__device__ inline unsigned block() {
  return (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
}

__device__ inline bool first_thread() { return threadIdx.x + threadIdx.y + threadIdx.z == 0; }

// From here on, everything is right if blocks run one after another in rising order. All that
// blocks share is touched by atomics alone, so that no race gives the slip away.

#ifdef BLOCK_0_CLEARS
__device__ unsigned* to_clear;
__device__ size_t words_to_clear;

__global__ void note(void* memory, size_t bytes) {
  to_clear = static_cast<unsigned*>(memory);
  words_to_clear = bytes / sizeof(unsigned);
}

// Takes the place of a memset, and leaves the clearing to block 0 of the next kernel.
inline cudaError_t clear_later(void* memory, int, size_t bytes, cudaStream_t stream) {
  note<<<1, 1, 0, stream>>>(memory, bytes);
  return cudaSuccess;
}

__device__ inline void clear_in_block_0() {
  if (block() != 0) return;
  for (size_t i = threadIdx.x; i < words_to_clear; i += blockDim.x) atomicExch(to_clear + i, 0);
  __syncthreads();
  if (first_thread()) words_to_clear = 0;
}
#endif

__device__ unsigned started, ended, closed;

// Waits until the block before this one has started.
__device__ inline void wait_for_turn() {
  if (first_thread()) {
    while (atomicAdd(&started, 0) != block()) {
    }
    atomicInc(&started, blocks() - 1);
  }
  __syncthreads();
}

// The block with the highest index closes the launch as it ends, so later blocks' work is lost.
struct HighestIsLast {
  bool too_late;

  __device__ HighestIsLast() {
    too_late = __syncthreads_or(first_thread() && atomicAdd(&closed, 0));
  }

  __device__ ~HighestIsLast() {
    if (!first_thread()) return;
    if (block() == blocks() - 1) atomicExch(&closed, 1);
    __threadfence();
    if (atomicInc(&ended, blocks() - 1) == blocks() - 1) atomicExch(&closed, 0);
  }
};

}  // namespace slip
