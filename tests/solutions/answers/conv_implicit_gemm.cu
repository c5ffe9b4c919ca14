// A plain register-tiled product: BM filters by BN pixels, TM x TN for a thread, and one buffer.
#include "cuda_academy/cuda_academy.hpp"

namespace hpc {

constexpr int kThreads = BM / TM * (BN / TN);
static_assert(kThreads % BN == 0);

__global__ void __launch_bounds__(kThreads)
    convolve(const float* input, const float* weight, float* output, int n, int c, int h, int w,
             int k, int r, int s, int stride, int padding, int p, int q) {
  __shared__ __align__(16) float a[BK][BM + 4];
  __shared__ __align__(16) float b[BK][BN];
  const int taps = c * r * s, plane = p * q, mine = blockIdx.x * BN + threadIdx.x % BN;
  const int top = mine / q % p * stride - padding, left = mine % q * stride - padding;
  const int corner = (mine / plane * c * h + top) * w + left;
  const int down = threadIdx.x / (BN / TN) * TM, across = threadIdx.x % (BN / TN) * TN;
  float sums[TM][TN] = {};
  for (int first = 0; first < taps; first += BK) {
    for (int i = threadIdx.x; i < BM * BK; i += kThreads) {
      const int filter = blockIdx.y * BM + i / BK, tap = first + i % BK;
      a[i % BK][i / BK] = filter < k && tap < taps ? weight[filter * taps + tap] : 0.0f;
    }
    for (int i = threadIdx.x / BN; i < BK; i += kThreads / BN) {
      const int tap = first + i, row = tap / s % r, col = tap % s, y = top + row, x = left + col;
      const bool inside = tap < taps && mine < n * plane && y >= 0 && y < h && x >= 0 && x < w;
      b[i][threadIdx.x % BN] = inside ? input[corner + (tap / (r * s) * h + row) * w + col] : 0.0f;
    }
    __syncthreads();
    for (int i = 0; i < BK; ++i) {
      for (int f = 0; f < TM; ++f) {
        for (int x = 0; x < TN; ++x) sums[f][x] += a[i][down + f] * b[i][across + x];
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int x = 0; x < TN; ++x) {
#pragma unroll
    for (int f = 0; f < TM; ++f) {
      const int filter = blockIdx.y * BM + down + f, pixel = blockIdx.x * BN + across + x;
      if (filter >= k || pixel >= n * plane) continue;
      output[(pixel / plane * k + filter) * plane + pixel % plane] = sums[f][x];
    }
  }
}

void conv2d(const float* input, const float* weight, float* output, int n, int c, int h, int w,
            int k, int r, int s, int stride, int padding, cudaStream_t stream) {
  const int p = (h + 2 * padding - r) / stride + 1, q = (w + 2 * padding - s) / stride + 1;
  const dim3 grid(cuda_academy::ceil_div(n * p * q, BN), cuda_academy::ceil_div(k, BM));
  convolve<<<grid, kThreads, 0, stream>>>(input, weight, output, n, c, h, w, k, r, s, stride,
                                          padding, p, q);
}

}  // namespace hpc
