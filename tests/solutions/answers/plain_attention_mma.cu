// Sixteen queries to a warp, one buffer, a mask on every tile, and the library's exponential.
#include "tensorcraft/ptx/fragments.hpp"
#include "tensorcraft/ptx/swizzled_tile.hpp"

namespace hpc {

using namespace tensorcraft::ptx;

template <int kSize>
__global__ void attend(const half* q, const half* k, const half* v, half* out, int length,
                       bool causal) {
  __shared__ SwizzledTile<64, kSize> queries, keys, values;
  const size_t head = static_cast<size_t>(blockIdx.y) * length * kSize;
  const int top = blockIdx.x * 64, lane = threadIdx.x % 32, warp_row = threadIdx.x / 32 * 16;
  const int row = lane % 16, col = lane / 16 * 8, query = top + warp_row + lane / 4;
  queries.template start_copy<128>(q + head + top * kSize, kSize, length - top, kSize);

  float sums[kSize / 8][4] = {}, largest[2] = {-INFINITY, -INFINITY}, total[2] = {};
  for (int first = 0; first < (causal ? top + 1 : length); first += 64) {
    __syncthreads();
    keys.template start_copy<128>(k + head + first * kSize, kSize, length - first, kSize);
    values.template start_copy<128>(v + head + first * kSize, kSize, length - first, kSize);
    commit_copies();
    wait_for_copies<0>();
    __syncthreads();

    float p[8][4] = {};
    unsigned a[4], b[4];
#pragma unroll
    for (int depth = 0; depth < kSize; depth += 16) {
      load_matrices(a, queries.chunk(warp_row + row, depth + col));
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        load_matrices(b, keys.chunk(16 * j + row, depth + col));
        mma(p[2 * j], a, b[0], b[2]);
        mma(p[2 * j + 1], a, b[1], b[3]);
      }
    }
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const float before = largest[r];
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        const int key = first + i / 2 * 8 + lane % 4 * 2 + i % 2;
        float& score = p[i / 2][2 * r + i % 2];
        const bool hidden = key >= length || (causal && key > query + 8 * r);
        score = hidden ? -INFINITY : score * rsqrtf(kSize);
        largest[r] = fmaxf(largest[r], score);
      }
      for (int x : {1, 2}) largest[r] = fmaxf(largest[r], __shfl_xor_sync(~0u, largest[r], x));
      const float shrink = __expf(before - largest[r]);
      total[r] *= shrink;
#pragma unroll
      for (int i = 0; i < kSize / 4; ++i) sums[i / 2][2 * r + i % 2] *= shrink;
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        float& score = p[i / 2][2 * r + i % 2];
        total[r] += score = __expf(score - largest[r]);
      }
    }
#pragma unroll
    for (int s = 0; s < 4; ++s) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        a[i] = pack_halves(p[2 * s + i / 2][i % 2 * 2], p[2 * s + i / 2][i % 2 * 2 + 1]);
      }
#pragma unroll
      for (int j = 0; j < kSize / 16; ++j) {
        load_matrices_transposed(b, values.chunk(16 * s + row, 16 * j + col));
        mma(sums[2 * j], a, b[0], b[1]);
        mma(sums[2 * j + 1], a, b[2], b[3]);
      }
    }
  }
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    for (int x : {1, 2}) total[r] += __shfl_xor_sync(~0u, total[r], x);
    if (query + 8 * r >= length) continue;
#pragma unroll
    for (int i = 0; i < kSize / 4; ++i) {
      out[head + (query + 8 * r) * kSize + i / 2 * 8 + lane % 4 * 2 + i % 2] =
          __float2half(sums[i / 2][2 * r + i % 2] / total[r]);
    }
  }
}

void attention(const half* q, const half* k, const half* v, half* out, int batch, int heads,
               int length, int head_size, bool causal, cudaStream_t stream) {
  const auto kernel = head_size == 64 ? attend<64> : attend<128>;
  kernel<<<dim3((length + 63) / 64, batch * heads), 128, 0, stream>>>(q, k, v, out, length, causal);
}

}  // namespace hpc
