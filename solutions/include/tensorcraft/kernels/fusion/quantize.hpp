/// Quantisation of `float`, `__half` and `__nv_bfloat16` to one byte per element, and back.
///
/// One `scale`, positive and finite, serves the whole array. It is the real value of one quantised
/// unit: quantising divides by it in `float`, and dequantising multiplies. Input and output must
/// not overlap. Pointers that are multiples of 16 are fastest.
#pragma once

#include <cfloat>
#include <climits>
#include <cstddef>
#include <cstdint>

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/launch.hpp"
#include "tensorcraft/memory/aligned_vector.hpp"

#ifdef TC_HAS_FP8
#include <cuda_fp8.h>
#endif

namespace tensorcraft::kernels {

namespace detail {

inline constexpr int kRecodeThreads = 256;
// Vectors per thread. All are loaded before the first is used, so that their waits overlap.
inline constexpr int kRecodeVectors = 2;

// An elementwise kernel whose two sides differ in width. A vector has N elements on either side:
// 16 bytes of the wider type, so that the lanes of a warp touch consecutive memory on both.
template <int N, typename From, typename To, typename Code>
__global__ void recode_kernel(const From* __restrict__ input, To* __restrict__ output, size_t n,
                              Code code) {
  const size_t vectors = n / N;
  const size_t first =
      static_cast<size_t>(blockIdx.x) * kRecodeThreads * kRecodeVectors + threadIdx.x;

  AlignedVector<From, N> loaded[kRecodeVectors];
#pragma unroll
  for (int v = 0; v < kRecodeVectors; ++v) {
    const size_t i = first + v * kRecodeThreads;
    if (i < vectors) loaded[v] = reinterpret_cast<const AlignedVector<From, N>*>(input)[i];
  }
#pragma unroll
  for (int v = 0; v < kRecodeVectors; ++v) {
    const size_t i = first + v * kRecodeThreads;
    if (i >= vectors) break;
    AlignedVector<To, N> coded;
#pragma unroll
    for (int j = 0; j < N; ++j) coded[j] = code(loaded[v][j]);
    reinterpret_cast<AlignedVector<To, N>*>(output)[i] = coded;
  }

  const size_t leftover = vectors * N + first;
  if (leftover < n) output[leftover] = code(input[leftover]);
}

template <typename From, typename To, typename Code>
void recode(const From* input, To* output, size_t n, Code code, cudaStream_t stream) {
  TC_REQUIRE(code.scale > 0.0f && code.scale <= FLT_MAX, "scale must be positive and finite");
  if (n == 0) return;
  TC_REQUIRE(input && output, "a pointer is null");

  constexpr int kWide = 16 / (sizeof(From) > sizeof(To) ? sizeof(From) : sizeof(To));
  const bool wide =
      is_aligned<kWide * sizeof(From)>(input) && is_aligned<kWide * sizeof(To)>(output);
  const size_t blocks = ceil_div(n, kRecodeThreads * kRecodeVectors * (wide ? kWide : 1));
  TC_REQUIRE(blocks <= INT_MAX, "n is more than a grid holds");
  const auto kernel =
      wide ? recode_kernel<kWide, From, To, Code> : recode_kernel<1, From, To, Code>;
  kernel<<<blocks, kRecodeThreads, 0, stream>>>(input, output, n, code);
  TC_CUDA_CHECK_LAST();
}

// x / scale. A zero would send the whole warp down the division's slow path, and after a ReLU half
// of all values are zero, so 1 is divided in its place.
__device__ inline float in_steps(float x, float scale) {
  const float steps = (x + (x == 0.0f)) / scale;
  return x == 0.0f ? x : steps;
}

struct ToInt8 {
  float scale;
  int zero_point;

  template <typename T>
  __device__ int8_t operator()(T x) const {
    // This rounds ties to even, stops at the ends of int, and turns NaN into 0.
    const int steps = __float2int_rn(in_steps(to_float(x), scale));
    // Clamp first: adding the zero point to the largest int would overflow.
    return min(max(steps, INT8_MIN - zero_point), INT8_MAX - zero_point) + zero_point;
  }
};

template <typename T>
struct FromInt8 {
  float scale;
  int zero_point;

  __device__ T operator()(int8_t q) const { return from_float<T>((q - zero_point) * scale); }
};

#ifdef TC_HAS_FP8
struct ToFp8 {
  float scale;

  // The constructor rounds ties to even, and saturates.
  template <typename T>
  __device__ __nv_fp8_e4m3 operator()(T x) const {
    return __nv_fp8_e4m3(in_steps(to_float(x), scale));
  }
};

template <typename T>
struct FromFp8 {
  float scale;

  __device__ T operator()(__nv_fp8_e4m3 q) const { return from_float<T>(to_float(q) * scale); }
};
#endif

}  // namespace detail

/// `output[i] = clamp(round(input[i] / scale) + zero_point, -128, 127)`, with ties rounded to even:
/// the formula of `torch.quantize_per_tensor`. Infinities saturate, and NaN becomes `zero_point`.
template <typename T>
void quantize_int8(const T* input, int8_t* output, float scale, int8_t zero_point, size_t n,
                   cudaStream_t stream = 0) {
  detail::recode(input, output, n, detail::ToInt8{scale, zero_point}, stream);
}

/// `output[i] = (input[i] - zero_point) * scale`.
template <typename T>
void dequantize_int8(const int8_t* input, T* output, float scale, int8_t zero_point, size_t n,
                     cudaStream_t stream = 0) {
  detail::recode(input, output, n, detail::FromInt8<T>{scale, zero_point}, stream);
}

#ifdef TC_HAS_FP8
/// `output[i]` is the e4m3 number nearest to `input[i] / scale`, with ties rounded to even.
/// Anything beyond ±448, infinities included, saturates; NaN stays NaN. In PyTorch's terms:
/// `(input / scale).clamp(-448, 448).to(torch.float8_e4m3fn)`.
template <typename T>
void quantize_fp8(const T* input, __nv_fp8_e4m3* output, float scale, size_t n,
                  cudaStream_t stream = 0) {
  detail::recode(input, output, n, detail::ToFp8{scale}, stream);
}

/// `output[i] = input[i] * scale`.
template <typename T>
void dequantize_fp8(const __nv_fp8_e4m3* input, T* output, float scale, size_t n,
                    cudaStream_t stream = 0) {
  detail::recode(input, output, n, detail::FromFp8<T>{scale}, stream);
}
#endif

}  // namespace tensorcraft::kernels
