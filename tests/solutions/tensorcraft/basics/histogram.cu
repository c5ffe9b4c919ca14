// The stub, filled in as its hints suggest.
#include <cstdint>

#include "tensorcraft/core/launch.hpp"
#include "tensorcraft/memory/aligned_vector.hpp"

namespace tensorcraft::kernels {

constexpr int kBins = 256;

__global__ void histogram_kernel(const uint8_t* input, unsigned* counts, size_t n) {
  const size_t thread = static_cast<size_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  const size_t threads = static_cast<size_t>(gridDim.x) * blockDim.x;
  __shared__ unsigned mine[kBins];
  mine[threadIdx.x] = 0;
  __syncthreads();
  for (size_t i = thread; i < n; i += threads) atomicAdd(&mine[input[i]], 1u);
  __syncthreads();
  atomicAdd(&counts[threadIdx.x], mine[threadIdx.x]);
}

void histogram(const uint8_t* input, unsigned* counts, size_t n, cudaStream_t stream = 0) {
  TC_CUDA_CHECK(cudaMemsetAsync(counts, 0, kBins * sizeof(unsigned), stream));
  histogram_kernel<<<8 * multiprocessor_count(), kBins, 0, stream>>>(input, counts, n);
}

}  // namespace tensorcraft::kernels
