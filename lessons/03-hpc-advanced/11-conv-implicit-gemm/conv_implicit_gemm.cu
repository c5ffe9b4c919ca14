// conv-implicit-gemm: a convolution as a tiled matrix product, with no im2col buffer.
//
//   The operation is conv2d's, without a bias. input is n x c x h x w, weight is k x c x r x s, and
//   output is n x k x p x q, where p = (h + 2 * padding - r) / stride + 1, and likewise q. Every
//   size is at least 1, r and s are at most 15, and every array has fewer than 2^30 floats, all
//   finite. Launch on `stream`.
//
// Graded: the right answer at every size, in fp32, with no memory fault and no race. On a GPU, at
// least 0.35 times the reference solution's speed, for 64 filters of 64 x 3 x 3 on 32 images of
// 56 x 56. For 64 filters of 32 x 3 x 3 on 2 images of 16 x 16:
//
//   global-memory bytes per FLOP                              at most 0.1
//   bytes of scratch memory                                   at most 131,072

#include "cuda_academy/cuda_academy.hpp"

namespace hpc {

void conv2d(const float* input, const float* weight, float* output, int n, int c, int h, int w,
            int k, int r, int s, int stride, int padding, cudaStream_t stream) {
  // TODO: Multiply the k x (c * r * s) weights by a (c * r * s) x (n * p * q) matrix whose tiles
  // are gathered from `input` as they are needed.
}

}  // namespace hpc
