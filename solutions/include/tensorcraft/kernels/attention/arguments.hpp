/// What the two flash-attention kernels share: their tensors, and how those are laid out.
#pragma once

#include <cstddef>

namespace tensorcraft::kernels::detail::flash {

// How many elements apart two sequences, two heads and two tokens are.
struct Strides {
  size_t sequence, head, token;
};

// For [batch_size, num_heads, seq_len, head_dim].
inline Strides heads_then_tokens(size_t num_heads, size_t seq_len, size_t head_dim) {
  return {num_heads * seq_len * head_dim, seq_len * head_dim, head_dim};
}

// O is laid out as Q is. `heads_per_kv` neighbouring heads of Q share one of K and V.
template <typename T>
struct Arguments {
  const T *q, *k, *v;
  T* o;
  int batch_size, num_heads, heads_per_kv, seq_len;
  Strides q_strides, kv_strides;
  float scale;
  bool causal;

  // Where a head begins. `index` counts the heads of all sequences.
  __device__ size_t q_start(unsigned index) const {
    return index / num_heads * q_strides.sequence + index % num_heads * q_strides.head;
  }
  __device__ size_t kv_start(unsigned index) const {
    return index / num_heads * kv_strides.sequence +
           index % num_heads / heads_per_kv * kv_strides.head;
  }
};

}  // namespace tensorcraft::kernels::detail::flash
