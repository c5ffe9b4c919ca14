// What the stub and its hints lead to.

#include <cstddef>

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/cuda_check.hpp"
#include "tensorcraft/core/launch.hpp"

namespace tensorcraft::kernels {

template <typename T>
__global__ void batchnorm_kernel(const T* input, const T* gamma, const T* beta,
                                 const float* running_mean, const float* running_var, T* output,
                                 size_t n, size_t plane, int C, float eps, bool fuse_relu) {
  const size_t index = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index >= n) return;
  const int c = index / plane % C;
  const float scale = to_float(gamma[c]) * rsqrtf(running_var[c] + eps);
  float y = (to_float(input[index]) - running_mean[c]) * scale + to_float(beta[c]);
  if (fuse_relu) y = fmaxf(y, 0.0f);
  output[index] = from_float<T>(y);
}

template <typename T>
void launch_batchnorm(const T* input, const T* gamma, const T* beta, const float* running_mean,
                      const float* running_var, T* output, int N, int C, int H, int W,
                      float eps = 1e-5f, bool fuse_relu = false, cudaStream_t stream = 0) {
  const size_t plane = size_t(H) * W, n = plane * C * N;
  batchnorm_kernel<<<ceil_div(n, 256), 256, 0, stream>>>(
      input, gamma, beta, running_mean, running_var, output, n, plane, C, eps, fuse_relu);
}

}  // namespace tensorcraft::kernels
