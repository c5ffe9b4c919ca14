// fp32 angles, and one pair for each thread.

#include "tensorcraft/core/launch.hpp"

namespace tensorcraft::kernels {

__global__ void fill(float* cos_cache, float* sin_cache, int count, int pairs, float base) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= count) return;
  const float angle = index / pairs * powf(base, -1.0f * (index % pairs) / pairs);
  cos_cache[index] = cosf(angle);
  sin_cache[index] = sinf(angle);
}

inline void precompute_rope_cache(float* cos_cache, float* sin_cache, int max_seq_len, int head_dim,
                                  float base, cudaStream_t stream) {
  const int count = max_seq_len * head_dim / 2;
  fill<<<ceil_div(count, 256), 256, 0, stream>>>(cos_cache, sin_cache, count, head_dim / 2, base);
}

__global__ void rotate(float* x, const float* cos_cache, const float* sin_cache, size_t count,
                       int seq_len, int num_heads, int pairs, int start_pos) {
  const size_t index = static_cast<size_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (index >= count) return;
  const size_t head = index / pairs, i = index % pairs;
  const size_t factor = (start_pos + head / num_heads % seq_len) * pairs + i;
  float* low = x + head * 2 * pairs + i;
  const float a = low[0], b = low[pairs];
  low[0] = a * cos_cache[factor] - b * sin_cache[factor];
  low[pairs] = a * sin_cache[factor] + b * cos_cache[factor];
}

template <typename T>
void launch_rope(T* x, const float* cos_cache, const float* sin_cache, int batch_size, int seq_len,
                 int num_heads, int head_dim, int start_pos, cudaStream_t stream) {
  const size_t count = static_cast<size_t>(batch_size) * seq_len * num_heads * head_dim / 2;
  rotate<<<ceil_div(count, 256), 256, 0, stream>>>(x, cos_cache, sin_cache, count, seq_len,
                                                   num_heads, head_dim / 2, start_pos);
}

}  // namespace tensorcraft::kernels
