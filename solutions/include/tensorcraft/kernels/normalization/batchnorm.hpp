/// Batch normalisation for inference, with an optional ReLU.
#pragma once

#include <climits>
#include <cstddef>

#include "tensorcraft/core/activations.hpp"
#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/cuda_check.hpp"
#include "tensorcraft/core/launch.hpp"
#include "tensorcraft/memory/aligned_vector.hpp"

namespace tensorcraft::kernels {

namespace detail {

inline constexpr int kBatchnormThreads = 256;

// The tensor is one flat array to this kernel, so planes of any size keep every lane busy. A vector
// may then run from one plane into the next, and with it into the next channel:
//
//   | n=0, c=0  | n=0, c=1  | n=1, c=0  | n=1, c=1  |     planes of 6
//   |_______|_______|_______|_______|_______|_______|     vectors of 4
template <typename T, int Width>
__global__ void batchnorm_flat(const T* input, const T* gamma, const T* beta, const float* means,
                               const float* variances, T* output, size_t n, size_t plane,
                               int channels, float eps, bool fuse_relu) {
  using Vector = AlignedVector<T, Width>;
  const size_t first = (size_t{blockIdx.x} * kBatchnormThreads + threadIdx.x) * Width;
  if (first >= n) return;
  Vector x = *reinterpret_cast<const Vector*>(input + first);

  // Integer division is slow, so it is done once for the vector, and the rest is counting.
  int channel = static_cast<int>(first / plane % channels);
  size_t in_plane = first % plane;
  float mean = 0.0f, scale = 0.0f, bias = 0.0f;
#pragma unroll
  for (int i = 0; i < Width; ++i) {
    if (i == 0 || in_plane == 0) {
      mean = means[channel];
      scale = to_float(gamma[channel]) * rsqrtf(variances[channel] + eps);
      bias = to_float(beta[channel]);
    }
    const float y = (to_float(x[i]) - mean) * scale + bias;
    x[i] = from_float<T>(fuse_relu ? ReLU{}(y) : y);
    if (++in_plane == plane) {
      in_plane = 0;
      if (++channel == channels) channel = 0;
    }
  }
  *reinterpret_cast<Vector*>(output + first) = x;
}

}  // namespace detail

/// `gamma * (x - running_mean) / sqrt(running_var + eps) + beta`, and then a ReLU if `fuse_relu`.
///
/// `input` and `output` are NCHW, and may be the same array. The other four have one element for
/// each channel. This is PyTorch's `batch_norm` with `training=False`.
template <typename T>
void launch_batchnorm(const T* input, const T* gamma, const T* beta, const float* running_mean,
                      const float* running_var, T* output, int N, int C, int H, int W,
                      float eps = 1e-5f, bool fuse_relu = false, cudaStream_t stream = 0) {
  using namespace detail;
  TC_REQUIRE(N >= 0 && C >= 0 && H >= 0 && W >= 0, "a size is negative");
  TC_REQUIRE(eps >= 0.0f, "eps must not be negative");
  if (N == 0 || C == 0 || H == 0 || W == 0) return;
  TC_REQUIRE(input && gamma && beta && running_mean && running_var && output, "a pointer is null");
  TC_REQUIRE(1.0 * N * C * H * W <= 1.0 * INT_MAX * kBatchnormThreads, "the tensor is too large");

  constexpr int kWidth = 16 / sizeof(T);
  const size_t plane = static_cast<size_t>(H) * W;
  const size_t n = plane * C * N;
  const bool wide = n % kWidth == 0 && is_aligned<16>(input, output);
  const auto kernel = wide ? batchnorm_flat<T, kWidth> : batchnorm_flat<T, 1>;
  const auto blocks = static_cast<unsigned>(ceil_div(wide ? n / kWidth : n, kBatchnormThreads));
  kernel<<<blocks, kBatchnormThreads, 0, stream>>>(input, gamma, beta, running_mean, running_var,
                                                   output, n, plane, C, eps, fuse_relu);
  TC_CUDA_CHECK_LAST();
}

}  // namespace tensorcraft::kernels
