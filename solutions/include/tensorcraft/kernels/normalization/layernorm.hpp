/// Layer normalisation.
#pragma once

#include <cstddef>

#include "tensorcraft/core/cuda_check.hpp"
#include "tensorcraft/kernels/held_row.hpp"
#include "tensorcraft/kernels/reduce/block.hpp"

namespace tensorcraft::kernels {

namespace detail {

// Welford's running mean. Only distances from the mean are ever squared, so a large mean cannot
// swamp a small variance.
struct RunningMoments {
  float count = 0.0f;
  float mean = 0.0f;
  float squares = 0.0f;  // The sum of (x - mean)^2.

  __device__ void add(float x) {
    count += 1.0f;
    const float distance = x - mean;
    mean += distance * (1.0f / count);  // In an unrolled loop, the reciprocal is a constant.
    squares += distance * (x - mean);
  }
};

template <typename T, int Width>
__global__ void __launch_bounds__(kMaxRowThreads)
    layernorm_rows(const T* input, const T* __restrict__ gamma, const T* __restrict__ beta,
                   T* output, unsigned cols, float eps) {
  using Floats = AlignedVector<float, Width>;
  const size_t start = size_t{blockIdx.x} * cols;
  const HeldRow<T, Width> row(input + start, cols);

  RunningMoments mine;
  row.for_each([&](unsigned, Floats x) {
    for (int i = 0; i < Width; ++i) mine.add(x[i]);
  });

  // Moving a thread's squares from its own mean to the row's adds count * shift^2.
  const float mean = block_reduce(mine.count * mine.mean, Sum{}) / cols;
  const float shift = mine.mean - mean;
  const float variance = block_reduce(mine.squares + mine.count * shift * shift, Sum{}) / cols;
  const float scale = rsqrtf(variance + eps);

  row.for_each([&](unsigned col, Floats x) {
    const Floats gain = load_floats<Width>(gamma + col);
    const Floats bias = load_floats<Width>(beta + col);
    for (int i = 0; i < Width; ++i) x[i] = (x[i] - mean) * scale * gain[i] + bias[i];
    store_floats(output + start + col, x);
  });
}

}  // namespace detail

/// `gamma * (x - mean) / sqrt(variance + eps) + beta`, for each of `batch_size` rows of
/// `hidden_size` elements, row-major. `output` may be `input`.
///
/// `gamma` and `beta` have one element for each column. As in PyTorch, the variance divides by
/// `hidden_size`, not by one less. Each size is limited to 2³¹ − 1; their product is not. Rows of
/// up to 32,768 elements are read once.
template <typename T>
void layernorm(const T* input, const T* gamma, const T* beta, T* output, size_t batch_size,
               size_t hidden_size, float eps = 1e-5f, cudaStream_t stream = 0) {
  TC_REQUIRE(eps >= 0.0f, "eps must not be negative");
  if (batch_size == 0 || hidden_size == 0) return;
  const RowPlan plan = plan_rows<T>(batch_size, hidden_size, input, gamma, beta, output);
  const auto kernel =
      plan.wide ? detail::layernorm_rows<T, kWideAccess<T>> : detail::layernorm_rows<T, 1>;
  kernel<<<plan.blocks, plan.threads, 0, stream>>>(input, gamma, beta, output,
                                                   static_cast<unsigned>(hidden_size), eps);
  TC_CUDA_CHECK_LAST();
}

}  // namespace tensorcraft::kernels
