/// Type tests that know CUDA's 16-bit floats, which the standard library's do not. All of them
/// ignore `const` and `volatile`.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "tensorcraft/core/features.hpp"

namespace tensorcraft {

/// Whether `T` is `__half`.
template <typename T>
inline constexpr bool is_half_v = std::is_same_v<std::remove_cv_t<T>, __half>;

/// Whether `T` is `__nv_bfloat16`.
template <typename T>
inline constexpr bool is_bfloat16_v = std::is_same_v<std::remove_cv_t<T>, __nv_bfloat16>;

/// Whether `T` is a built-in floating-point type, `__half` or `__nv_bfloat16`.
template <typename T>
inline constexpr bool is_floating_point_v =
    std::is_floating_point_v<T> || is_half_v<T> || is_bfloat16_v<T>;

/// Whether `T` is an integer type or satisfies `is_floating_point_v`.
template <typename T>
inline constexpr bool is_numeric_v = std::is_integral_v<T> || is_floating_point_v<T>;

#ifdef TC_CPP20
/// `is_numeric_v` as a concept. C++20 only.
template <typename T>
concept Numeric = is_numeric_v<T>;

/// `is_floating_point_v` as a concept. C++20 only.
template <typename T>
concept FloatingPoint = is_floating_point_v<T>;
#endif

}  // namespace tensorcraft
