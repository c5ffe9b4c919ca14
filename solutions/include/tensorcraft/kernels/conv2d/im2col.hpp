/// Laying an image's windows out as the columns of a matrix, and adding them back up.
#pragma once

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/launch.hpp"
#include "tensorcraft/kernels/conv2d/window.hpp"

namespace tensorcraft::kernels {
namespace detail::columns {

inline constexpr int kThreads = 128;

// Every plane has the same geometry. A thread does the same job in kPlanes of them, which shares
// the divisions and puts that many loads in flight.
inline constexpr int kPlanes = 4;

// One thread copies one window. That is a column of the matrix, so at each step the
// lanes of a warp write side by side in one of its rows.
template <typename T>
__global__ void __launch_bounds__(kThreads)
    unfold(const T* __restrict__ input, T* __restrict__ col, size_t planes, ConvWindow window) {
  const int positions = window.P * window.Q;
  const size_t index = static_cast<size_t>(blockIdx.x) * kThreads + threadIdx.x;
  const size_t plane = index / positions * kPlanes;
  if (plane >= planes) return;
  const int position = static_cast<int>(index % positions);
  const int top = window.top(position / window.Q);
  const int left = window.left(position % window.Q);

  const size_t image_size = window.H * window.W;
  const size_t matrix_size = static_cast<size_t>(window.R) * window.S * positions;
  const T* image = input + plane * image_size;
  T* out = col + plane * matrix_size + position;
  for (int y = top; y < top + window.R; ++y) {
    for (int x = left; x < left + window.S; ++x, out += positions) {
      T values[kPlanes];
#pragma unroll
      for (int i = 0; i < kPlanes; ++i) {
        const bool exists = window.in_image(y, x) && plane + i < planes;
        values[i] = exists ? image[i * image_size + (y * window.W + x)] : from_float<T>(0.0f);
      }
#pragma unroll
      for (int i = 0; i < kPlanes; ++i) {
        if (plane + i < planes) out[i * matrix_size] = values[i];
      }
    }
  }
}

// Along one axis, the first window that reaches a coordinate of the padded image.
__device__ inline int first_covering(int padded, int size, int stride) {
  return padded < size ? 0 : (padded - size) / stride + 1;
}

// One thread gathers one pixel from every window that covers it. Scattering instead would need
// zeroed memory and atomics, and would round differently from run to run.
template <typename T>
__global__ void __launch_bounds__(kThreads)
    fold(const T* __restrict__ col, T* __restrict__ input, size_t planes, ConvWindow window) {
  const int pixels = window.H * window.W;
  const size_t index = static_cast<size_t>(blockIdx.x) * kThreads + threadIdx.x;
  const size_t plane = index / pixels * kPlanes;
  if (plane >= planes) return;
  const int pixel = static_cast<int>(index % pixels);
  const int y = pixel / window.W;
  const int x = pixel % window.W;
  const int first_p = first_covering(y + window.pad_h, window.R, window.stride_h);
  const int first_q = first_covering(x + window.pad_w, window.S, window.stride_w);
  const int last_p = min((y + window.pad_h) / window.stride_h, window.P - 1);
  const int last_q = min((x + window.pad_w) / window.stride_w, window.Q - 1);

  const size_t positions = window.P * window.Q;
  const size_t matrix_size = positions * window.R * window.S;
  float sums[kPlanes] = {};
  // Backwards, because lanes at the left edge have no earlier windows: counted from the last, the
  // lanes of a warp are at the same tap, and so in the same row of the matrix.
  for (int p = last_p; p >= first_p; --p) {
    for (int q = last_q; q >= first_q; --q) {
      const int tap = (y - window.top(p)) * window.S + (x - window.left(q));
      const T* element = col + plane * matrix_size + tap * positions + (p * window.Q + q);
#pragma unroll
      for (int i = 0; i < kPlanes; ++i) {
        sums[i] += plane + i < planes ? to_float(element[i * matrix_size]) : 0.0f;
      }
    }
  }
#pragma unroll
  for (int i = 0; i < kPlanes; ++i) {
    if (plane + i < planes) input[(plane + i) * pixels + pixel] = from_float<T>(sums[i]);
  }
}

inline unsigned blocks_for(size_t planes, int threads_per_plane) {
  return conv_grid(ceil_div(ceil_div(planes, kPlanes) * threads_per_plane, kThreads));
}

}  // namespace detail::columns

/// Copies every window of `input` `[N, C, H, W]` into a column of `col` `[N, C * R * S, P * Q]`,
/// with zeros for the padding. This is PyTorch's `unfold`: for each image, `weight`
/// `[K, C * R * S]` times its matrix is the convolution.
template <typename T>
void launch_im2col(const T* input, T* col, int N, int C, int H, int W, int R, int S, int stride_h,
                   int stride_w, int pad_h, int pad_w, cudaStream_t stream = 0) {
  namespace op = detail::columns;
  TC_REQUIRE(N >= 0 && C >= 0, "N and C must not be negative");
  const auto window = detail::conv_window(H, W, R, S, stride_h, stride_w, pad_h, pad_w);
  if (N == 0 || C == 0) return;
  TC_REQUIRE(col && (input || !H || !W), "an array is null");

  const size_t planes = static_cast<size_t>(N) * C;
  const unsigned blocks = op::blocks_for(planes, window.P * window.Q);
  op::unfold<<<blocks, op::kThreads, 0, stream>>>(input, col, planes, window);
  TC_CUDA_CHECK_LAST();
}

/// Overwrites each pixel of `input` `[N, C, H, W]` with the sum of the elements of `col`
/// `[N, C * R * S, P * Q]` that `launch_im2col` would copy from it. This is PyTorch's `fold`, and
/// the gradient of `launch_im2col`. The result is the same on every run.
template <typename T>
void launch_col2im(const T* col, T* input, int N, int C, int H, int W, int R, int S, int stride_h,
                   int stride_w, int pad_h, int pad_w, cudaStream_t stream = 0) {
  namespace op = detail::columns;
  TC_REQUIRE(N >= 0 && C >= 0, "N and C must not be negative");
  const auto window = detail::conv_window(H, W, R, S, stride_h, stride_w, pad_h, pad_w);
  if (N == 0 || C == 0 || H == 0 || W == 0) return;
  TC_REQUIRE(col && input, "an array is null");

  const size_t planes = static_cast<size_t>(N) * C;
  const unsigned blocks = op::blocks_for(planes, H * W);
  op::fold<<<blocks, op::kThreads, 0, stream>>>(col, input, planes, window);
  TC_CUDA_CHECK_LAST();
}

}  // namespace tensorcraft::kernels
