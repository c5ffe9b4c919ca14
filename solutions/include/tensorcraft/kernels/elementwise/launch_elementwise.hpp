/// One kernel for every operation in which an output element depends only on the input elements at
/// the same position.
#pragma once

#include <cstddef>

#include "tensorcraft/core/launch.hpp"
#include "tensorcraft/memory/aligned_vector.hpp"

namespace tensorcraft::kernels {

namespace detail {

// `Vectors...` is C++ for Python's *args, and `pattern...` repeats the pattern for each of them.
// With one input, read `inputs[i]...` as `input[i]`. Passing by value loads each vector whole.
template <typename Vector, int N, typename Func, typename... Vectors>
__device__ Vector map_vectors(Func& func, Vectors... inputs) {
  Vector result;
#pragma unroll
  for (int i = 0; i < N; ++i) result[i] = func(inputs[i]...);
  return result;
}

// No pointer is __restrict__, so that the output may be an input.
template <int N, typename T, typename Func, typename... Inputs>
__global__ void elementwise_kernel(Func func, size_t n, T* output, const Inputs*... inputs) {
  using Vector = AlignedVector<T, N>;
  const size_t thread = static_cast<size_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  const size_t threads = static_cast<size_t>(gridDim.x) * blockDim.x;

  const size_t vectors = n / N;
  for (size_t i = thread; i < vectors; i += threads) {
    reinterpret_cast<Vector*>(output)[i] =
        map_vectors<Vector, N>(func, reinterpret_cast<const Vector*>(inputs)[i]...);
  }

  // Fewer than N elements are left over, so the first few threads take one each.
  const size_t leftover = vectors * N + thread;
  if (leftover < n) output[leftover] = func(inputs[leftover]...);
}

// A thread for each vector keeps memory busier than a small grid that loops: as blocks retire, new
// ones take their places, and none is left with a long share at the end.
inline constexpr int kElementwiseThreads = 256;
inline constexpr size_t kElementwiseMaxBlocks = 1 << 20;

template <int N, typename T, typename Func, typename... Inputs>
void launch_vectors(Func func, size_t n, cudaStream_t stream, T* output, const Inputs*... inputs) {
  const size_t wanted = ceil_div(n, kElementwiseThreads * N);
  const unsigned blocks = wanted < kElementwiseMaxBlocks ? wanted : kElementwiseMaxBlocks;
  elementwise_kernel<N><<<blocks, kElementwiseThreads, 0, stream>>>(func, n, output, inputs...);
  TC_CUDA_CHECK_LAST();
}

template <typename T, typename Func, typename... Inputs>
void elementwise(Func func, size_t n, cudaStream_t stream, T* output, const Inputs*... inputs) {
  if (n == 0) return;
  TC_REQUIRE(output && (inputs && ...), "a pointer is null");
  if (is_aligned<16>(output, inputs...)) {
    launch_vectors<16 / sizeof(T)>(func, n, stream, output, inputs...);
  } else {
    launch_vectors<1>(func, n, stream, output, inputs...);
  }
}

}  // namespace detail

/// `output[i] = func(input[i])` for `i` below `n`.
///
/// `func` is a functor or a `__device__` lambda, and is copied to the device. `T` has 1, 2, 4, 8 or
/// 16 bytes. `output` may be `input`, but must not overlap it otherwise. Pointers that are
/// multiples of 16 are fastest.
template <typename T, typename Func>
void launch_elementwise(const T* input, T* output, size_t n, Func func, cudaStream_t stream = 0) {
  detail::elementwise(func, n, stream, output, input);
}

/// The same with two inputs: `output[i] = func(a[i], b[i])`.
template <typename T, typename Func>
void launch_elementwise(const T* a, const T* b, T* output, size_t n, Func func,
                        cudaStream_t stream = 0) {
  detail::elementwise(func, n, stream, output, a, b);
}

}  // namespace tensorcraft::kernels
