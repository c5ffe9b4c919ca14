// The stub, filled in as its hints suggest.
#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/kernels/elementwise/launch_elementwise.hpp"

namespace tensorcraft::kernels {

struct Gradient {
  __device__ float operator()(float grad, float x) const {
    const float cdf = 0.5f * (1.0f + erff(x * 0.70710678f));
    const float pdf = 0.39894228f * expf(-0.5f * x * x);
    return grad * (cdf + x * pdf);
  }
};

template <typename T>
void gelu_backward(const T* grad_output, const T* input, T* grad_input, size_t n,
                   cudaStream_t stream = 0) {
  launch_elementwise(grad_output, input, grad_input, n, Gradient{}, stream);
}

}  // namespace tensorcraft::kernels
