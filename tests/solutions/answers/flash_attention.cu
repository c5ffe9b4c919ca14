// One query for each thread, with a correction at every key.

#include "tensorcraft/core/launch.hpp"

namespace tensorcraft::kernels {

constexpr int kQueries = 64;
constexpr int kKeys = 32;

template <int kHeadDim>
__global__ void attend(const float* q, const float* k, const float* v, float* o, int seq_len,
                       float scale, bool causal) {
  __shared__ float keys[kKeys][kHeadDim], values[kKeys][kHeadDim];
  const size_t head = static_cast<size_t>(blockIdx.y) * seq_len * kHeadDim;
  const int me = blockIdx.x * kQueries + threadIdx.x;

  float query[kHeadDim], sums[kHeadDim] = {}, maximum = -INFINITY, total = 0;
#pragma unroll
  for (int d = 0; d < kHeadDim; ++d) query[d] = me < seq_len ? q[head + me * kHeadDim + d] : 0;

  for (int first = 0; first < seq_len; first += kKeys) {
    const int count = min(kKeys, seq_len - first);
    for (int i = threadIdx.x; i < count * kHeadDim; i += kQueries) {
      keys[i / kHeadDim][i % kHeadDim] = k[head + first * kHeadDim + i];
      values[i / kHeadDim][i % kHeadDim] = v[head + first * kHeadDim + i];
    }
    __syncthreads();
    for (int j = 0; j < count && (!causal || first + j <= me); ++j) {
      float score = 0;
#pragma unroll
      for (int d = 0; d < kHeadDim; ++d) score += query[d] * keys[j][d];
      score *= scale;
      const float new_maximum = fmaxf(maximum, score);
      const float correction = expf(maximum - new_maximum), weight = expf(score - new_maximum);
      total = total * correction + weight;
#pragma unroll
      for (int d = 0; d < kHeadDim; ++d) sums[d] = sums[d] * correction + weight * values[j][d];
      maximum = new_maximum;
    }
    __syncthreads();
  }
  if (me >= seq_len) return;
#pragma unroll
  for (int d = 0; d < kHeadDim; ++d) o[head + me * kHeadDim + d] = sums[d] / total;
}

template <typename T>
void launch_flash_attention(const T* Q, const T* K, const T* V, T* O, int batch_size, int num_heads,
                            int seq_len, int head_dim, float scale, cudaStream_t stream,
                            bool causal) {
  const auto kernel = head_dim == 32 ? attend<32> : head_dim == 64 ? attend<64> : attend<128>;
  const dim3 grid(ceil_div(seq_len, kQueries), batch_size * num_heads);
  kernel<<<grid, kQueries, 0, stream>>>(Q, K, V, O, seq_len, scale, causal);
}

}  // namespace tensorcraft::kernels
