// What the stub and its hints lead to.

#include <cstddef>

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/cuda_check.hpp"
#include "tensorcraft/kernels/reduce/block.hpp"

namespace tensorcraft::kernels {

constexpr int kThreads = 512;

template <typename T>
__global__ void layernorm_kernel(const T* input, const T* gamma, const T* beta, T* output,
                                 size_t hidden_size, float eps) {
  const T* row = input + blockIdx.x * hidden_size;
  float count = 0.0f, mean = 0.0f, squares = 0.0f;
  for (size_t j = threadIdx.x; j < hidden_size; j += kThreads) {
    const float x = to_float(row[j]);
    count += 1.0f;
    const float distance = x - mean;
    mean += distance / count;
    squares += distance * (x - mean);
  }
  const float row_mean = block_reduce(count * mean, Sum{}) / hidden_size;
  const float shift = mean - row_mean;
  const float variance = block_reduce(squares + count * shift * shift, Sum{}) / hidden_size;
  const float scale = rsqrtf(variance + eps);
  for (size_t j = threadIdx.x; j < hidden_size; j += kThreads) {
    const float y = (to_float(row[j]) - row_mean) * scale * to_float(gamma[j]) + to_float(beta[j]);
    output[blockIdx.x * hidden_size + j] = from_float<T>(y);
  }
}

template <typename T>
void layernorm(const T* input, const T* gamma, const T* beta, T* output, size_t batch_size,
               size_t hidden_size, float eps = 1e-5f, cudaStream_t stream = 0) {
  layernorm_kernel<<<batch_size, kThreads, 0, stream>>>(input, gamma, beta, output, hidden_size,
                                                        eps);
  TC_CUDA_CHECK_LAST();
}

}  // namespace tensorcraft::kernels
