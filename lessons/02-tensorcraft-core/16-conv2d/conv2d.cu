// conv2d: PyTorch's conv2d, without groups or dilation.
//
//   output[n][k][p][q] = bias[k] + the sum over c, r and s of
//       weight[k][c][r][s] * input[n][c][p * stride - padding + r][q * stride - padding + s]
//
//   input is N x C x H x W, and counts as 0 outside its edges. weight is K x C x R x S. bias has K
//   elements, or is null for none. output is N x K x P x Q. Every size is at least 1, R and S
//   are at most 15, N * K is below 2^16, the filter fits in the padded image, and every array has
//   fewer than 2^30 elements. The grader takes T = float. Launch on `stream`.
//
// Graded: the right answer at every size, with no memory fault and no race. On a GPU, at least 0.3
// times the reference solution's speed. For 32 filters of 16 x 3 x 3 on one image of 32 x 32:
//
//   global-memory bytes per FLOP                              at most 1

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/launch.hpp"

namespace tensorcraft::kernels {

template <typename T>
void conv2d(const T* input, const T* weight, const T* bias, T* output, int N, int C, int H, int W,
            int K, int R, int S, int stride = 1, int padding = 0, cudaStream_t stream = 0) {
  // TODO: Work out P and Q, and launch a kernel in which each load serves several outputs.
}

}  // namespace tensorcraft::kernels
