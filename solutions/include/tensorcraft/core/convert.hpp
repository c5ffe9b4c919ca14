/// Conversions between the type that an array stores and `float`, in which kernels calculate.
#pragma once

#include "tensorcraft/core/type_traits.hpp"

namespace tensorcraft {

/// `x` as a `float`. Exact for `__half` and `__nv_bfloat16`.
template <typename T>
__host__ __device__ inline float to_float(T x) {
  // Not casts: PyTorch's extension builds switch the 16-bit types' conversion operators off.
  if constexpr (is_half_v<T>) {
    return __half2float(x);
  } else if constexpr (is_bfloat16_v<T>) {
    return __bfloat162float(x);
  } else {
    return static_cast<float>(x);
  }
}

/// `x` as a `T`. The 16-bit floats round to nearest, ties to even, and overflow to infinity.
template <typename T>
__host__ __device__ inline T from_float(float x) {
  if constexpr (is_half_v<T>) {
    return __float2half_rn(x);
  } else if constexpr (is_bfloat16_v<T>) {
    return __float2bfloat16_rn(x);
  } else {
    return static_cast<T>(x);
  }
}

}  // namespace tensorcraft
