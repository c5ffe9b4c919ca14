/// Activations and vector arithmetic on `n` contiguous elements of `float`, `__half` or
/// `__nv_bfloat16`. All calculate in `float` and round once. An output may be one of the inputs,
/// but must not overlap them otherwise.
#pragma once

#include "tensorcraft/core/activations.hpp"
#include "tensorcraft/kernels/elementwise/launch_elementwise.hpp"

namespace tensorcraft::kernels {

namespace detail {

struct AddElements {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return from_float<T>(to_float(a) + to_float(b));
  }
};

struct MultiplyElements {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return from_float<T>(to_float(a) * to_float(b));
  }
};

struct ScaleElement {
  float scale;

  template <typename T>
  __device__ T operator()(T x) const {
    return from_float<T>(to_float(x) * scale);
  }
};

}  // namespace detail

/// `max(x, 0)`. NaN stays NaN, as in PyTorch.
template <typename T>
void relu(const T* input, T* output, size_t n, cudaStream_t stream = 0) {
  launch_elementwise(input, output, n, ReLU{}, stream);
}

/// `x * (1 + erf(x / sqrt(2))) / 2`: the exact form, which is PyTorch's default.
template <typename T>
void gelu(const T* input, T* output, size_t n, cudaStream_t stream = 0) {
  launch_elementwise(input, output, n, GeLU{}, stream);
}

/// `x * sigmoid(x)`.
template <typename T>
void silu(const T* input, T* output, size_t n, cudaStream_t stream = 0) {
  launch_elementwise(input, output, n, SiLU{}, stream);
}

/// `1 / (1 + exp(-x))`.
template <typename T>
void sigmoid(const T* input, T* output, size_t n, cudaStream_t stream = 0) {
  launch_elementwise(input, output, n, Sigmoid{}, stream);
}

/// The hyperbolic tangent.
template <typename T>
void tanh_activation(const T* input, T* output, size_t n, cudaStream_t stream = 0) {
  launch_elementwise(input, output, n, Tanh{}, stream);
}

/// `c[i] = a[i] + b[i]`.
template <typename T>
void vector_add(const T* a, const T* b, T* c, size_t n, cudaStream_t stream = 0) {
  launch_elementwise(a, b, c, n, detail::AddElements{}, stream);
}

/// `c[i] = a[i] * b[i]`.
template <typename T>
void vector_mul(const T* a, const T* b, T* c, size_t n, cudaStream_t stream = 0) {
  launch_elementwise(a, b, c, n, detail::MultiplyElements{}, stream);
}

/// `output[i] = input[i] * scale`.
template <typename T>
void vector_scale(const T* input, T* output, T scale, size_t n, cudaStream_t stream = 0) {
  launch_elementwise(input, output, n, detail::ScaleElement{to_float(scale)}, stream);
}

}  // namespace tensorcraft::kernels
