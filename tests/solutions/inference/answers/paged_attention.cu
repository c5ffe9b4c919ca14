// As the hints have it: a warp for each head of the group, and tiles in shared memory.

#include <cmath>

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/launch.hpp"
#include "tensorcraft/memory/aligned_vector.hpp"

namespace tensorcraft::kernels {

template <typename T, int kDim>
__global__ void __launch_bounds__(1024)
    attend(const T* Q, const T* K, const T* V, const int* tables, const int* lengths, T* O,
           int page_size, int max_pages, float scale, float* partials) {
  using Pack = AlignedVector<T, 8>;
  __shared__ Pack keys[32][kDim / 8 + 1], values[32][kDim / 8];
  __shared__ float queries[32][kDim];
  const int lane = threadIdx.x, member = threadIdx.y, length = lengths[blockIdx.x];
  const int head = (blockIdx.x * gridDim.y + blockIdx.y) * blockDim.y + member;
  for (int d = lane; d < kDim; d += 32) queries[member][d] = to_float(Q[head * kDim + d]);

  float top = -INFINITY, weights = 0.0f, sums[kDim / 32] = {};
  for (int start = 32 * blockIdx.z; start < length; start += 32 * gridDim.z) {
    __syncthreads();
    for (int i = 32 * member + lane; i < 32 * kDim / 8; i += 32 * blockDim.y) {
      const int row = i / (kDim / 8), pack = i % (kDim / 8), token = start + row;
      keys[row][pack] = values[row][pack] = Pack{};
      if (token >= length) continue;
      const std::size_t page = tables[blockIdx.x * max_pages + token / page_size];
      const std::size_t slot = (page * gridDim.y + blockIdx.y) * page_size + token % page_size;
      keys[row][pack] = reinterpret_cast<const Pack*>(K + slot * kDim)[pack];
      values[row][pack] = reinterpret_cast<const Pack*>(V + slot * kDim)[pack];
    }
    __syncthreads();
    float score = 0.0f;
    for (int d = 0; d < kDim; ++d) score += queries[member][d] * to_float(keys[lane][d / 8][d % 8]);
    score = start + lane < length ? scale * score : -INFINITY;
    float new_top = fmaxf(top, score);
    for (int i = 16; i > 0; i /= 2) new_top = fmaxf(new_top, __shfl_xor_sync(~0u, new_top, i));
    const float shrink = expf(top - new_top), weight = expf(score - new_top);
    top = new_top;
    weights *= shrink;
    for (float& sum : sums) sum *= shrink;
    for (int row = 0; row < 32; ++row) {
      const float its = __shfl_sync(~0u, weight, row);
      weights += its;
      for (int i = 0; i < kDim / 32; ++i) {
        sums[i] += its * to_float(values[row][4 * i + lane / 8][lane % 8]);
      }
    }
  }
  float* const partial = partials + (head * gridDim.z + blockIdx.z) * (kDim + 2);
  for (int i = 0; i < kDim / 32; ++i) {
    if (gridDim.z == 1) O[head * kDim + 32 * i + lane] = from_float<T>(sums[i] / weights);
    if (gridDim.z > 1) partial[32 * i + lane] = sums[i];
  }
  if (gridDim.z > 1 && lane == 0) partial[kDim] = top, partial[kDim + 1] = weights;
}

template <typename T>
__global__ void merge(const float* partials, T* O, int splits) {
  const int dim = blockDim.x;
  partials += blockIdx.x * splits * (dim + 2);
  float top = -INFINITY, weights = 0.0f, sum = 0.0f;
  for (int s = 0; s < splits; ++s) top = fmaxf(top, partials[s * (dim + 2) + dim]);
  for (int s = 0; s < splits; ++s, partials += dim + 2) {
    const float shrink = expf(partials[dim] - top);
    weights += shrink * partials[dim + 1];
    sum += shrink * partials[threadIdx.x];
  }
  O[blockIdx.x * dim + threadIdx.x] = from_float<T>(sum / weights);
}

template <typename T>
void launch_paged_attention(const T* Q, const T* K_cache, const T* V_cache, const int* block_tables,
                            const int* context_lens, T* O, int num_queries, int num_heads,
                            int num_kv_heads, int head_dim, int page_size, int max_pages,
                            float scale, cudaStream_t stream, float* workspace,
                            std::size_t workspace_floats) {
  const int fit = workspace_floats / (num_queries * num_heads * (head_dim + 2));
  const int splits = max(1, min(min(fit, 32), max_pages * page_size / 64));
  const auto kernel = head_dim == 32   ? attend<T, 32>
                      : head_dim == 64 ? attend<T, 64>
                                       : attend<T, 128>;
  kernel<<<dim3(num_queries, num_kv_heads, splits), dim3(32, num_heads / num_kv_heads), 0,
           stream>>>(Q, K_cache, V_cache, block_tables, context_lens, O, page_size, max_pages,
                     scale, workspace);
  if (splits > 1) merge<<<num_queries * num_heads, head_dim, 0, stream>>>(workspace, O, splits);
}

}  // namespace tensorcraft::kernels
