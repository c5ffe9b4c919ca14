// A thread for each element of the matrix, in both directions. ADD is how col2im adds to a pixel,
// and TAPS_FIRST runs the lanes down the matrix's columns.
#include "tensorcraft/core/launch.hpp"

namespace tensorcraft::kernels {

struct Shape {
  int N, C, H, W, R, S, stride_h, stride_w, pad_h, pad_w;
  int P = (H + 2 * pad_h - R) / stride_h + 1, Q = (W + 2 * pad_w - S) / stride_w + 1;
  int size = N * C * R * S * P * Q;
};

template <bool kForward>
__global__ void move(const float* from, float* to, Shape g) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, positions = g.P * g.Q;
  if (i >= g.size) return;
  const int rows = g.size / positions;
  const int row = TAPS_FIRST ? i % rows : i / positions;
  const int position = TAPS_FIRST ? i / rows : i % positions;
  const int y = position / g.Q * g.stride_h - g.pad_h + row / g.S % g.R;
  const int x = position % g.Q * g.stride_w - g.pad_w + row % g.S;
  const bool inside = y >= 0 && y < g.H && x >= 0 && x < g.W;
  const int pixel = (row / (g.R * g.S) * g.H + y) * g.W + x, element = row * positions + position;
  if (kForward) to[element] = inside ? from[pixel] : 0.0f;
  if (!kForward && inside) ADD(to[pixel], from[element]);
}

template <typename T>
void launch_im2col(const T* input, T* col, int N, int C, int H, int W, int R, int S, int stride_h,
                   int stride_w, int pad_h, int pad_w, cudaStream_t stream) {
  const Shape g{N, C, H, W, R, S, stride_h, stride_w, pad_h, pad_w};
  move<true><<<ceil_div(g.size, 256), 256, 0, stream>>>(input, col, g);
}

template <typename T>
void launch_col2im(const T* col, T* input, int N, int C, int H, int W, int R, int S, int stride_h,
                   int stride_w, int pad_h, int pad_w, cudaStream_t stream) {
  const Shape g{N, C, H, W, R, S, stride_h, stride_w, pad_h, pad_w};
  cudaMemsetAsync(input, 0, sizeof(T) * N * C * H * W, stream);
  move<false><<<ceil_div(g.size, 256), 256, 0, stream>>>(col, input, g);
}

}  // namespace tensorcraft::kernels
