// Rotates each token's queries and keys by its position, and caches its keys and values.

#include "mini_inference/kernel_tools.hpp"

namespace mini_inference {

constexpr int kRopeThreads = 128;

// A token's row of qkv is a list of heads:   | queries ... | keys ... | values ... |
// A thread takes elements i and i + size / 2 of one head, which are the pair that turns together.
__global__ void rotate_and_store(const float* qkv, const int* positions, const float* cosines,
                                 const float* sines, bf16* queries, PagedCache cache, Heads heads) {
  let_next_kernel_start();
  const std::size_t token = blockIdx.x;
  const int half = heads.size / 2, pair = blockIdx.y * kRopeThreads + threadIdx.x;
  const int head = pair / half, i = pair % half;
  const int first_key = heads.count, first_value = first_key + heads.kv_count;
  const int all_heads = first_value + heads.kv_count;
  if (head >= all_heads) return;

  // Positions and tables come from the host, so these loads need not wait for the projection.
  const int position = positions[token];
  const bool turns = head < first_value;
  const float cosine = turns ? cosines[position * half + i] : 1.0f;
  const float sine = turns ? sines[position * half + i] : 0.0f;
  bf16* target = queries + (token * heads.count + head) * heads.size;
  if (head >= first_key) {
    const std::size_t page = cache.tables[token * cache.max_pages + position / cache.page_size];
    const std::size_t sheet = page * heads.kv_count + head - (turns ? first_key : first_value);
    const std::size_t slot = sheet * cache.page_size + position % cache.page_size;
    target = (turns ? cache.keys : cache.values) + slot * heads.size;
  }
  wait_for_previous_kernel();

  const float* const source = qkv + (token * all_heads + head) * heads.size;
  const float a = source[i], b = source[i + half];
  target[i] = __float2bfloat16(a * cosine - b * sine);
  target[i + half] = __float2bfloat16(b * cosine + a * sine);
}

void rope_and_append(const float* qkv, const int* positions, const float* cosines,
                     const float* sines, bf16* queries, PagedCache cache, int tokens, Heads heads,
                     cudaStream_t stream) {
  const int pairs = (heads.count + 2 * heads.kv_count) * heads.size / 2;
  launch_overlapped(rotate_and_store, dim3(tokens, ceil_div(pairs, kRopeThreads)), kRopeThreads,
                    stream, qkv, positions, cosines, sines, queries, cache, heads);
}

}  // namespace mini_inference
