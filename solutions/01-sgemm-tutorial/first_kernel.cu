// c = a + b, with one thread per element.
//
//   blockIdx.x    |     0     |     1     |     2     |    (4 threads per block, n = 10)
//   threadIdx.x   | 0 1  2  3 | 0 1  2  3 | 0 1  2  3 |
//   i             | 0 1  2  3 | 4 5  6  7 | 8 9  -  - |    the last two threads have no element

#include "cuda_academy/cuda_academy.hpp"

namespace sgemm {

constexpr int kThreadsPerBlock = 256;

__global__ void vector_add(const float* a, const float* b, float* c, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}

void launch(const float* a, const float* b, float* c, int n, cudaStream_t stream) {
  // Rounding down would leave the last n % kThreadsPerBlock elements without a thread.
  const int blocks = cuda_academy::ceil_div(n, kThreadsPerBlock);
  vector_add<<<blocks, kThreadsPerBlock, 0, stream>>>(a, b, c, n);
  CUDA_CHECK(cudaGetLastError());
}

}  // namespace sgemm
