// One pixel and FILTERS filters for each thread, with the weights in shared memory.
#include "tensorcraft/core/launch.hpp"

namespace tensorcraft::kernels {

constexpr int kThreads = 128;

__global__ void convolve(const float* input, const float* weight, const float* bias, float* output,
                         int N, int C, int H, int W, int K, int R, int S, int stride, int padding,
                         int P, int Q) {
  __shared__ float staged[kThreads][FILTERS];
  const int pixel = blockIdx.x * kThreads + threadIdx.x, first_filter = blockIdx.y * FILTERS;
  const int n = pixel / (P * Q), taps = C * R * S;
  const int top = pixel / Q % P * stride - padding, left = pixel % Q * stride - padding;
  float sums[FILTERS] = {};
  for (int first = 0, c = 0, r = 0, s = 0; first < taps; first += kThreads) {
    for (int f = 0; f < FILTERS; ++f) {
      const int tap = first + threadIdx.x, k = first_filter + f;
      staged[threadIdx.x][f] = tap < taps && k < K ? weight[k * taps + tap] : 0.0f;
    }
    __syncthreads();
    for (int t = 0; t < min(kThreads, taps - first); ++t) {
      const int y = top + r, x = left + s;
      const bool inside = n < N && y >= 0 && y < H && x >= 0 && x < W;
      const float value = inside ? input[((n * C + c) * H + y) * W + x] : 0.0f;
      for (int f = 0; f < FILTERS; ++f) sums[f] += value * staged[t][f];
      if (++s == S) {
        s = 0;
        if (++r == R) r = 0, ++c;
      }
    }
    __syncthreads();
  }
  for (int f = 0; f < FILTERS; ++f) {
    const int k = first_filter + f;
    if (n >= N || k >= K) continue;
    output[(n * K + k) * P * Q + pixel % (P * Q)] = sums[f] + (bias ? bias[k] : 0.0f);
  }
}

template <typename T>
void conv2d(const T* input, const T* weight, const T* bias, T* output, int N, int C, int H, int W,
            int K, int R, int S, int stride, int padding, cudaStream_t stream) {
  const int P = (H + 2 * padding - R) / stride + 1, Q = (W + 2 * padding - S) / stride + 1;
  const dim3 grid(ceil_div(N * P * Q, kThreads), ceil_div(K, FILTERS));
  convolve<<<grid, kThreads, 0, stream>>>(input, weight, bias, output, N, C, H, W, K, R, S, stride,
                                          padding, P, Q);
}

}  // namespace tensorcraft::kernels
