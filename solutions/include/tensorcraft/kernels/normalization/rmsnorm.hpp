/// Root-mean-square normalisation.
#pragma once

#include <cstddef>

#include "tensorcraft/core/cuda_check.hpp"
#include "tensorcraft/kernels/held_row.hpp"
#include "tensorcraft/kernels/reduce/block.hpp"

namespace tensorcraft::kernels {

namespace detail {

template <typename T, int Width>
__global__ void __launch_bounds__(kMaxRowThreads)
    rmsnorm_rows(const T* input, const T* __restrict__ weight, T* output, unsigned cols,
                 float eps) {
  using Floats = AlignedVector<float, Width>;
  const size_t start = size_t{blockIdx.x} * cols;
  const HeldRow<T, Width> row(input + start, cols);

  // In float whatever T is: in half, the square of 256 is already infinite.
  float squares = 0.0f;
  row.for_each([&](unsigned, Floats x) {
    for (int i = 0; i < Width; ++i) squares += x[i] * x[i];
  });
  const float scale = rsqrtf(block_reduce(squares, Sum{}) / cols + eps);

  row.for_each([&](unsigned col, Floats x) {
    const Floats gain = load_floats<Width>(weight + col);
    for (int i = 0; i < Width; ++i) x[i] = x[i] * scale * gain[i];
    store_floats(output + start + col, x);
  });
}

}  // namespace detail

/// `x / sqrt(mean(x²) + eps) * weight`, for each of `batch_size` rows of `hidden_size` elements,
/// row-major. `output` may be `input`.
///
/// `weight` has one element for each column. The result is rounded to `T` once, at the end. Each
/// size is limited to 2³¹ − 1; their product is not. Rows of up to 32,768 elements are read once.
template <typename T>
void rmsnorm(const T* input, const T* weight, T* output, size_t batch_size, size_t hidden_size,
             float eps = 1e-6f, cudaStream_t stream = 0) {
  TC_REQUIRE(eps >= 0.0f, "eps must not be negative");
  if (batch_size == 0 || hidden_size == 0) return;
  const RowPlan plan = plan_rows<T>(batch_size, hidden_size, input, weight, output);
  const auto kernel =
      plan.wide ? detail::rmsnorm_rows<T, kWideAccess<T>> : detail::rmsnorm_rows<T, 1>;
  kernel<<<plan.blocks, plan.threads, 0, stream>>>(input, weight, output,
                                                   static_cast<unsigned>(hidden_size), eps);
  TC_CUDA_CHECK_LAST();
}

}  // namespace tensorcraft::kernels
