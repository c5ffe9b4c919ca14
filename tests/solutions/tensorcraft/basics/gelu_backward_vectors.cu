// A kernel of the learner's own, in place of the library's launcher.
#include "tensorcraft/core/launch.hpp"
#include "tensorcraft/memory/aligned_vector.hpp"

namespace tensorcraft::kernels {

__device__ float slope(float x) {
  return 0.5f * (1.0f + erff(x * 0.70710678f)) + x * 0.39894228f * expf(-0.5f * x * x);
}

template <int N>
__global__ void backward(const float* grad, const float* x, float* out, size_t n) {
  using Vector = AlignedVector<float, N>;
  const size_t thread = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
  for (size_t i = thread; i < n / N; i += threads) {
    Vector result = reinterpret_cast<const Vector*>(grad)[i];
    const Vector at = reinterpret_cast<const Vector*>(x)[i];
    for (int j = 0; j < N; ++j) result[j] *= slope(at[j]);
    reinterpret_cast<Vector*>(out)[i] = result;
  }
  const size_t leftover = n / N * N + thread;
  if (leftover < n) out[leftover] = grad[leftover] * slope(x[leftover]);
}

template <typename T>
void gelu_backward(const T* grad_output, const T* input, T* grad_input, size_t n,
                   cudaStream_t stream = 0) {
  const int blocks = 8 * multiprocessor_count();
  if (is_aligned<16>(grad_output, input, grad_input)) {
    backward<4><<<blocks, 256, 0, stream>>>(grad_output, input, grad_input, n);
  } else {
    backward<1><<<blocks, 256, 0, stream>>>(grad_output, input, grad_input, n);
  }
}

}  // namespace tensorcraft::kernels
