// flash-attention: O = softmax(scale * Q * K^T) * V for each head, without storing the scores.
//
//   Q, K, V and O are [batch_size, num_heads, seq_len, head_dim]. head_dim is 32, 64 or 128; the
//   other sizes are from 1, with batch_size * num_heads at most 65,535 and no limit on seq_len.
//   With `causal`, query i sees only keys 0 to i. Scores may be hundreds above or below zero.
//   Graded with T = float. Launch on `stream`.
//
// Graded: the right answer at every size, with no memory fault and no race. On a GPU, at least 0.25
// times the reference solution's speed. For one head of 256 tokens by 64, not causal:
//
//   writes to global memory, per byte of O                    at most 1.5
//   global-memory bytes per FLOP                              at most 0.2
//   bytes through local memory                                none

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/launch.hpp"

namespace tensorcraft::kernels {

// TODO: The kernel. Make the head's size a template parameter, so that its arrays fit in registers.

// `heads` counts the heads of all sequences: each is a problem of its own.
template <typename T, int kHeadDim>
void launch_for_size(const T* Q, const T* K, const T* V, T* O, int heads, int seq_len, float scale,
                     bool causal, cudaStream_t stream) {
  // TODO: Launch one block for each tile of queries in each head.
}

template <typename T>
void launch_flash_attention(const T* Q, const T* K, const T* V, T* O, int batch_size, int num_heads,
                            int seq_len, int head_dim, float scale, cudaStream_t stream = 0,
                            bool causal = false) {
  const auto launch = head_dim == 32   ? launch_for_size<T, 32>
                      : head_dim == 64 ? launch_for_size<T, 64>
                                       : launch_for_size<T, 128>;
  launch(Q, K, V, O, batch_size * num_heads, seq_len, scale, causal, stream);
  TC_CUDA_CHECK_LAST();
}

}  // namespace tensorcraft::kernels
