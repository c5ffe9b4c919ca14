/// Activation functions as functors, for `launch_elementwise`, GEMM epilogues and your own kernels.
/// Each takes a `float`, `__half` or `__nv_bfloat16`, calculates in `float`, and returns the type
/// that it took. All run on the host too, and all turn NaN into NaN.
#pragma once

#include "tensorcraft/core/convert.hpp"

namespace tensorcraft::kernels {

/// `max(x, 0)`.
struct ReLU {
  template <typename T>
  __host__ __device__ T operator()(T x) const {
    // fmaxf would turn NaN into 0, and hide the fault that made it.
    return to_float(x) < 0.0f ? from_float<T>(0.0f) : x;
  }
};

/// `x * (1 + erf(x / sqrt(2))) / 2`: the exact form, which is PyTorch's default, not the tanh
/// approximation.
struct GeLU {
  template <typename T>
  __host__ __device__ T operator()(T x) const {
    constexpr float kSqrtHalf = 0.70710678118654752f;
    const float value = to_float(x);
    return from_float<T>(0.5f * value * (1.0f + erff(value * kSqrtHalf)));
  }
};

/// `1 / (1 + exp(-x))`.
struct Sigmoid {
  template <typename T>
  __host__ __device__ T operator()(T x) const {
    return from_float<T>(1.0f / (1.0f + expf(-to_float(x))));
  }
};

/// `x * sigmoid(x)`, also called swish.
struct SiLU {
  template <typename T>
  __host__ __device__ T operator()(T x) const {
    const float value = to_float(x);
    return from_float<T>(value * Sigmoid{}(value));
  }
};

/// The hyperbolic tangent.
struct Tanh {
  template <typename T>
  __host__ __device__ T operator()(T x) const {
    return from_float<T>(tanhf(to_float(x)));
  }
};

/// `x` where it is positive and `alpha * x` elsewhere: `LeakyReLU<float>{0.01f}`.
template <typename T>
struct LeakyReLU {
  /// The slope below zero.
  T alpha;

  template <typename Value>
  __host__ __device__ Value operator()(Value x) const {
    const float value = to_float(x);
    return value > 0.0f ? x : from_float<Value>(to_float(alpha) * value);
  }
};

}  // namespace tensorcraft::kernels
