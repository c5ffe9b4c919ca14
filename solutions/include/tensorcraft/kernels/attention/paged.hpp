/// Attention of single queries over keys and values that are kept in pages.
#pragma once

#include <cmath>
#include <cstddef>

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/launch.hpp"
#include "tensorcraft/core/overlap.hpp"
#include "tensorcraft/memory/aligned_vector.hpp"

namespace tensorcraft::kernels {

namespace detail::paged {

// A block takes the context a tile at a time, and each lane of a warp scores one token of it.
constexpr int kTile = kWarpSize;
// When the splits are merged, each lane weighs one of them.
constexpr int kMaxSplits = kWarpSize;

template <typename T>
struct Call {
  const T *q, *k_cache, *v_cache;
  const int *block_tables, *context_lens;
  T* out;
  // For each query, head and split: the weighted sum of values, the top score, the sum of weights.
  float* partials;
  int num_queries, num_heads, num_kv_heads, page_size, max_pages, splits;
  float scale;
};

__device__ inline float max_of_lanes(float x) {
  for (int lanes = 16; lanes > 0; lanes /= 2) x = fmaxf(x, __shfl_xor_sync(kFullMask, x, lanes));
  return x;
}

__device__ inline float sum_of_lanes(float x) {
  for (int lanes = 16; lanes > 0; lanes /= 2) x += __shfl_xor_sync(kFullMask, x, lanes);
  return x;
}

template <typename Pack, typename T>
__device__ Pack load_pack(const T* from) {
  if (is_aligned<sizeof(Pack)>(from)) return *reinterpret_cast<const Pack*>(from);
  Pack pack;
#pragma unroll
  for (int i = 0; i < int{sizeof(Pack) / sizeof(T)}; ++i) pack[i] = from[i];
  return pack;
}

// A block serves one query (x), one split of its context (z) and the heads that share one head of
// the cache (y), with a warp for each. They fetch a tile together, so the cache is read once.
// Split s takes tiles s, s + splits, ...: however long the context is, the shares are even.
template <typename T, int kDim, int kWarps>
__global__ void __launch_bounds__(kWarps* kWarpSize) attend(Call<T> call) {
  constexpr int kPack = 16 / sizeof(T), kRowPacks = kDim / kPack, kLaneDims = kDim / kWarpSize;
  constexpr int kTokensAtOnce = kWarps * kWarpSize / kRowPacks;
  constexpr int kFetches = ceil_div(kTile, kTokensAtOnce);
  using Pack = AlignedVector<T, kPack>;
  // Each lane reads its own row of keys. One pack of padding spreads the rows over the banks.
  __shared__ Pack keys[kTile][kRowPacks + 1];
  __shared__ Pack values[kTile][kRowPacks];
  __shared__ __align__(16) float queries[kWarps][kDim];

  const int lane = threadIdx.x % kWarpSize, warp = threadIdx.x / kWarpSize;
  const int group = call.num_heads / call.num_kv_heads, blocks_per_group = ceil_div(group, kWarps);
  const int kv_head = blockIdx.y / blocks_per_group;
  const int member = blockIdx.y % blocks_per_group * kWarps + warp;
  const bool has_head = member < group;
  const std::size_t query = blockIdx.x, head = query * call.num_heads + kv_head * group + member;
  const int* const table = call.block_tables + query * call.max_pages;
  const int first_row = threadIdx.x / kRowPacks, pack = threadIdx.x % kRowPacks;

  let_next_kernel_start();
  wait_for_previous_kernel();

  // The pages are looked up a tile ahead, without regard to the length, so that the first lookup
  // travels together with the length and the query instead of after them.
  int pages[kFetches];
  const auto look_up = [&](int start) {
#pragma unroll
    for (int i = 0; i < kFetches; ++i) {
      const int entry = (start + first_row + i * kTokensAtOnce) / call.page_size;
      pages[i] = table[min(entry, call.max_pages - 1)];
    }
  };
  look_up(blockIdx.z * kTile);
  const int length = min(call.context_lens[query], call.max_pages * call.page_size);
  if (has_head) {
#pragma unroll
    for (int i = 0; i < kLaneDims; ++i) {
      const int d = i * kWarpSize + lane;
      queries[warp][d] = call.scale * to_float(call.q[head * kDim + d]);
    }
  }

  float top = -INFINITY, lane_weights = 0.0f, sums[kLaneDims] = {};
  for (int start = blockIdx.z * kTile; start < length; start += call.splits * kTile) {
    // Slots past the length may hold NaN, which even a weight of 0 would let through.
    Pack key[kFetches] = {}, value[kFetches] = {};
#pragma unroll
    for (int i = 0; i < kFetches; ++i) {
      const int row = first_row + i * kTokensAtOnce, token = start + row;
      if (row >= kTile || token >= length) continue;
      const std::size_t sheet = std::size_t(pages[i]) * call.num_kv_heads + kv_head;
      const std::size_t at = (sheet * call.page_size + token % call.page_size) * kDim;
      key[i] = load_pack<Pack>(call.k_cache + at + pack * kPack);
      value[i] = load_pack<Pack>(call.v_cache + at + pack * kPack);
    }
    look_up(start + call.splits * kTile);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kFetches; ++i) {
      const int row = first_row + i * kTokensAtOnce;
      if (row >= kTile) continue;
      keys[row][pack] = key[i];
      values[row][pack] = value[i];
    }
    __syncthreads();
    if (!has_head) continue;

    // Four sums, so that a multiply-add need not wait for the one before it.
    float dots[4] = {};
#pragma unroll
    for (int p = 0; p < kRowPacks; ++p) {
      const Pack mine = keys[lane][p];
#pragma unroll
      for (int i = 0; i < kPack; ++i) {
        dots[i % 4] += queries[warp][p * kPack + i] * to_float(mine[i]);
      }
    }
    const float score = start + lane < length ? dots[0] + dots[1] + (dots[2] + dots[3]) : -INFINITY;

    const float new_top = fmaxf(top, max_of_lanes(score));
    const float shrink = __expf(top - new_top), weight = __expf(score - new_top);
    top = new_top;
    lane_weights = lane_weights * shrink + weight;
    for (float& sum : sums) sum *= shrink;

    // The lanes change roles: each now owns kLaneDims of the output, and visits every token.
#pragma unroll
    for (int row = 0; row < kTile; ++row) {
      const float row_weight = __shfl_sync(kFullMask, weight, row);
      const auto mine = reinterpret_cast<const AlignedVector<T, kLaneDims>*>(values[row])[lane];
#pragma unroll
      for (int i = 0; i < kLaneDims; ++i) sums[i] += row_weight * to_float(mine[i]);
    }
  }
  if (!has_head) return;

  const float weights = sum_of_lanes(lane_weights);
  if (call.splits == 1) {
    T* const out = call.out + head * kDim + lane * kLaneDims;
    for (int i = 0; i < kLaneDims; ++i) out[i] = from_float<T>(length > 0 ? sums[i] / weights : 0);
    return;
  }
  float* const partial = call.partials + (head * call.splits + blockIdx.z) * (kDim + 2);
  for (int i = 0; i < kLaneDims; ++i) partial[lane * kLaneDims + i] = sums[i];
  if (lane < 2) partial[kDim + lane] = lane == 0 ? top : weights;
}

// A thread for each element of the output. The splits are brought to one top score, as the tiles of
// a split were.
template <typename T, int kDim>
__global__ void __launch_bounds__(kDim) merge(Call<T> call) {
  const int lane = threadIdx.x % kWarpSize;
  const std::size_t head = std::size_t(blockIdx.x) * call.num_heads + blockIdx.y;
  const float* const partials = call.partials + head * call.splits * (kDim + 2);

  let_next_kernel_start();
  wait_for_previous_kernel();

  const float top = lane < call.splits ? partials[lane * (kDim + 2) + kDim] : -INFINITY;
  const float weights = lane < call.splits ? partials[lane * (kDim + 2) + kDim + 1] : 0.0f;
  float sums[kMaxSplits];
#pragma unroll
  for (int split = 0; split < kMaxSplits; ++split) {
    sums[split] = split < call.splits ? partials[split * (kDim + 2) + threadIdx.x] : 0.0f;
  }

  const float overall_top = max_of_lanes(top);
  const float shrink = top > -INFINITY ? __expf(top - overall_top) : 0.0f;
  const float all_weights = sum_of_lanes(weights * shrink);
  float sum = 0.0f;
#pragma unroll
  for (int split = 0; split < kMaxSplits; ++split) {
    sum += __shfl_sync(kFullMask, shrink, split) * sums[split];
  }
  call.out[head * kDim + threadIdx.x] = from_float<T>(all_weights == 0 ? 0 : sum / all_weights);
}

template <typename T, int kDim>
void launch(const Call<T>& call, cudaStream_t stream) {
  const int group = call.num_heads / call.num_kv_heads, warps = group <= 4 ? 4 : 8;
  const dim3 grid(call.num_queries, call.num_kv_heads * ceil_div(group, warps), call.splits);
  launch_overlapped(warps == 4 ? attend<T, kDim, 4> : attend<T, kDim, 8>, grid, warps * kWarpSize,
                    stream, call);
  if (call.splits == 1) return;
  launch_overlapped(merge<T, kDim>, dim3(call.num_queries, call.num_heads), kDim, stream, call);
}

// Enough for eight blocks on each multiprocessor. Two tiles are quicker walked than merged.
inline int splits_wanted(std::size_t blocks, int longest_context) {
  const int tiles = ceil_div(longest_context, kTile);
  const int to_fill = static_cast<int>(ceil_div(8 * multiprocessor_count(), blocks));
  return tiles <= 2 ? 1 : min(min(tiles, to_fill), kMaxSplits);
}

}  // namespace detail::paged

/// `O = softmax(scale * Q K^T) V` for single queries, each over a context of its own.
///
/// | Array | Shape |
/// | --- | --- |
/// | `Q`, `O` | `[num_queries, num_heads, head_dim]` |
/// | `K_cache`, `V_cache` | `[pages, num_kv_heads, page_size, head_dim]` |
/// | `block_tables` | `[num_queries, max_pages]` |
/// | `context_lens` | `[num_queries]`, each at most `max_pages * page_size` |
///
/// Token `t` of query `i` lies in page `block_tables[i][t / page_size]`, at slot `t % page_size`.
/// Entries and slots past a query's length may hold anything. A length of 0 gives zeros. Head `h`
/// uses cache head `h / (num_heads / num_kv_heads)`, as in transformers. `head_dim` is 32, 64 or
/// 128.
///
/// When the queries are too few to fill the card, each context is split among up to 32 blocks. A
/// split takes `num_queries * num_heads * (head_dim + 2)` floats, and there are no more splits than
/// fit the `workspace_floats` at `workspace`. If that is null, they come from `cudaMallocAsync`.
template <typename T>
void launch_paged_attention(const T* Q, const T* K_cache, const T* V_cache, const int* block_tables,
                            const int* context_lens, T* O, int num_queries, int num_heads,
                            int num_kv_heads, int head_dim, int page_size, int max_pages,
                            float scale, cudaStream_t stream = 0, float* workspace = nullptr,
                            std::size_t workspace_floats = 0) {
  namespace paged = detail::paged;
  TC_REQUIRE(head_dim == 32 || head_dim == 64 || head_dim == 128, "head_dim must be 32, 64 or 128");
  TC_REQUIRE(num_queries >= 0 && num_heads >= 0, "sizes must not be negative");
  if (num_queries == 0 || num_heads == 0) return;
  TC_REQUIRE(num_kv_heads > 0 && num_heads % num_kv_heads == 0 && num_heads <= 65535,
             "num_heads must be a multiple of num_kv_heads, and at most 65535");
  TC_REQUIRE(page_size > 0 && max_pages > 0 && max_pages <= (1 << 30) / page_size,
             "page_size and max_pages must be positive, with a product of at most 2^30");

  const std::size_t queries = num_queries, split_floats = queries * num_heads * (head_dim + 2);
  int splits = paged::splits_wanted(queries * num_kv_heads, max_pages * page_size);
  if (workspace != nullptr && splits * split_floats > workspace_floats) {
    splits = max(1, static_cast<int>(workspace_floats / split_floats));
  }
  const StreamScratch<float> scratch(workspace || splits == 1 ? 0 : splits * split_floats, stream);
  float* const partials = workspace ? workspace : scratch.data();
  const paged::Call<T> call{Q,         K_cache,   V_cache,     block_tables, context_lens,
                            O,         partials,  num_queries, num_heads,    num_kv_heads,
                            page_size, max_pages, splits,      scale};
  if (head_dim == 32) paged::launch<T, 32>(call, stream);
  if (head_dim == 64) paged::launch<T, 64>(call, stream);
  if (head_dim == 128) paged::launch<T, 128>(call, stream);
}

}  // namespace tensorcraft::kernels
