// What the stub and its hints lead to.

#include <cfloat>
#include <cstddef>

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/cuda_check.hpp"
#include "tensorcraft/kernels/reduce/block.hpp"

namespace tensorcraft::kernels {

constexpr int kThreads = 512;

template <typename T>
__global__ void softmax_kernel(const T* input, T* output, size_t dim) {
  const T* row = input + blockIdx.x * dim;
  float peak = -FLT_MAX, sum = 0.0f;
  for (size_t j = threadIdx.x; j < dim; j += kThreads) {
    const float x = to_float(row[j]);
    const float new_peak = fmaxf(peak, x);
    sum = sum * expf(peak - new_peak) + expf(x - new_peak);
    peak = new_peak;
  }

  const float row_peak = block_reduce(peak, Max{});
  const float total = block_reduce(sum * expf(peak - row_peak), Sum{});

  for (size_t j = threadIdx.x; j < dim; j += kThreads) {
    output[blockIdx.x * dim + j] = from_float<T>(expf(to_float(row[j]) - row_peak) / total);
  }
}

template <typename T>
void softmax(const T* input, T* output, size_t batch_size, size_t dim, cudaStream_t stream = 0) {
  softmax_kernel<<<batch_size, kThreads, 0, stream>>>(input, output, dim);
  TC_CUDA_CHECK_LAST();
}

}  // namespace tensorcraft::kernels
