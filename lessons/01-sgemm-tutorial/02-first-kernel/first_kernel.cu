// first-kernel: compute c = a + b, with one thread per element. Fill in the three TODOs.
//
//   a, b and c are arrays of n floats in device memory. n is at least 1, and need not be a
//   multiple of the block size.
//
// Graded: the right answer at every size, with no access outside an array and no use of unwritten
// memory.

#include "cuda_academy/cuda_academy.hpp"

namespace sgemm {

constexpr int kThreadsPerBlock = 256;

__global__ void vector_add(const float* a, const float* b, float* c, int n) {
  // TODO: Work out which element is this thread's, from blockIdx.x, blockDim.x and threadIdx.x.

  // TODO: Add that element of a and b into c. The last block may have threads to spare.
}

void launch(const float* a, const float* b, float* c, int n, cudaStream_t stream) {
  // TODO: Launch enough blocks to give every element a thread.
  // cuda_academy::ceil_div(count, size) divides and rounds up.
  const int blocks = 1;
  vector_add<<<blocks, kThreadsPerBlock, 0, stream>>>(a, b, c, n);
  CUDA_CHECK(cudaGetLastError());
}

}  // namespace sgemm
