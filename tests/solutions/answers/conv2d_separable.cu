// No shared memory. DOWN runs depthwise lanes down a column, and ACROSS pointwise lanes across the
// groups of FILTERS filters.
#include "tensorcraft/core/launch.hpp"

namespace tensorcraft::kernels {

__global__ void depthwise(const float* input, const float* weight, const float* bias, float* output,
                          int N, int C, int H, int W, int R, int S, int stride, int padding, int P,
                          int Q) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, plane = i / (P * Q);
  if (plane >= N * C) return;
  const int p = DOWN ? i % P : i / Q % P, q = DOWN ? i / P % Q : i % Q;
  float sum = bias ? bias[plane % C] : 0.0f;
  for (int r = 0; r < R; ++r) {
    for (int s = 0; s < S; ++s) {
      const int y = p * stride - padding + r, x = q * stride - padding + s;
      if (y < 0 || y >= H || x < 0 || x >= W) continue;
      sum += weight[(plane % C * R + r) * S + s] * input[(plane * H + y) * W + x];
    }
  }
  output[(plane * P + p) * Q + q] = sum;
}

__global__ void pointwise(const float* input, const float* weight, const float* bias, float* output,
                          int N, int C, int plane, int K) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, groups = ceil_div(K, FILTERS);
  const int n = i / (groups * plane), position = ACROSS ? i / groups % plane : i % plane;
  const int first = (ACROSS ? i % groups : i / plane % groups) * FILTERS;
  if (n >= N) return;
  float sums[FILTERS] = {};
  for (int c = 0; c < C; ++c) {
    const float value = input[(n * C + c) * plane + position];
    for (int f = 0; f < FILTERS; ++f) {
      if (first + f < K) sums[f] += value * weight[(first + f) * C + c];
    }
  }
  for (int f = 0; f < FILTERS; ++f) {
    const int k = first + f;
    if (k < K) output[(n * K + k) * plane + position] = sums[f] + (bias ? bias[k] : 0.0f);
  }
}

template <typename T>
void conv2d_depthwise(const T* input, const T* weight, const T* bias, T* output, int N, int C,
                      int H, int W, int R, int S, int stride, int padding, cudaStream_t stream) {
  const int P = (H + 2 * padding - R) / stride + 1, Q = (W + 2 * padding - S) / stride + 1;
  depthwise<<<ceil_div(N * C * P * Q, 256), 256, 0, stream>>>(input, weight, bias, output, N, C, H,
                                                              W, R, S, stride, padding, P, Q);
}

template <typename T>
void conv2d_pointwise(const T* input, const T* weight, const T* bias, T* output, int N, int C,
                      int H, int W, int K, cudaStream_t stream) {
  const int blocks = ceil_div(N * ceil_div(K, FILTERS) * H * W, 256);
  pointwise<<<blocks, 256, 0, stream>>>(input, weight, bias, output, N, C, H * W, K);
}

}  // namespace tensorcraft::kernels
