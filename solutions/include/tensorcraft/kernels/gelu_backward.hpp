/// The gradient of GELU, for training.
#pragma once

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/kernels/elementwise/launch_elementwise.hpp"

namespace tensorcraft::kernels {

namespace detail {

// GELU is x * cdf(x), with the standard normal distribution's cdf. By the product rule, its slope
// is cdf(x) + x * pdf(x).
struct GeLUGradient {
  template <typename T>
  __device__ T operator()(T grad_output, T input) const {
    constexpr float kSqrtHalf = 0.70710678118654752f;
    constexpr float kPdfAtZero = 0.39894228040143268f;  // 1 / sqrt(2 pi)
    const float x = to_float(input);
    const float cdf = 0.5f * (1.0f + erff(x * kSqrtHalf));
    const float pdf = kPdfAtZero * expf(-0.5f * x * x);
    return from_float<T>(to_float(grad_output) * (cdf + x * pdf));
  }
};

}  // namespace detail

/// `grad_input[i] = grad_output[i] * gelu'(input[i])`, where `input` is what the forward pass was
/// given. It is the gradient of the exact, erf form. `grad_input` may be either of the other
/// arrays.
template <typename T>
void gelu_backward(const T* grad_output, const T* input, T* grad_input, size_t n,
                   cudaStream_t stream = 0) {
  launch_elementwise(grad_output, input, grad_input, n, detail::GeLUGradient{}, stream);
}

}  // namespace tensorcraft::kernels
