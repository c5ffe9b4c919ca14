// What the stub and its hints lead to.

#include <cstddef>

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/cuda_check.hpp"
#include "tensorcraft/core/launch.hpp"

namespace tensorcraft::kernels {

constexpr int kThreads = 256;

__device__ float warp_sum(float value) {
  for (int distance = 16; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kFullMask, value, distance);
  }
  return value;
}

template <typename T>
__global__ void sum_kernel(const T* input, float* output, size_t n) {
  float sum = 0.0f;
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < n; i += gridDim.x * kThreads) {
    sum += to_float(input[i]);
  }

  __shared__ float partials[kThreads / kWarpSize];
  const int lane = threadIdx.x % kWarpSize, warp = threadIdx.x / kWarpSize;
  sum = warp_sum(sum);
  if (lane == 0) partials[warp] = sum;
  __syncthreads();

  if (warp == 0) {
    sum = warp_sum(lane < kThreads / kWarpSize ? partials[lane] : 0.0f);
    if (lane == 0) atomicAdd(output, sum);
  }
}

template <typename T>
void reduce_sum(const T* input, float* output, size_t n, cudaStream_t stream = 0) {
  TC_CUDA_CHECK(cudaMemsetAsync(output, 0, sizeof(float), stream));

  const size_t needed = ceil_div(n, kThreads);
  const size_t resident = 8 * multiprocessor_count();
  const size_t blocks = needed < resident ? needed : resident;
  sum_kernel<<<blocks, kThreads, 0, stream>>>(input, output, n);
  TC_CUDA_CHECK_LAST();
}

}  // namespace tensorcraft::kernels
