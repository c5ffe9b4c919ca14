// Looks up each token's row of the embedding table, and widens it to start the residual stream.

#include "mini_inference/kernel_tools.hpp"

namespace mini_inference {

constexpr int kEmbedThreads = 128;

// A block for each token.
__global__ void gather_rows(const Pack* table, const int* ids, Floats* out, int packs) {
  // In a large model the table has more than 2^31 elements.
  const Pack* const row = table + static_cast<std::size_t>(ids[blockIdx.x]) * packs;
  Floats* const out_row = out + static_cast<std::size_t>(blockIdx.x) * packs;
  for (int pack = threadIdx.x; pack < packs; pack += kEmbedThreads) {
    out_row[pack] = widen(row[pack]);
  }
}

void embed(const bf16* table, const int* ids, float* out, int tokens, int hidden,
           cudaStream_t stream) {
  gather_rows<<<tokens, kEmbedThreads, 0, stream>>>(reinterpret_cast<const Pack*>(table), ids,
                                                    reinterpret_cast<Floats*>(out),
                                                    hidden / kPackSize);
  CUDA_CHECK(cudaGetLastError());
}

}  // namespace mini_inference
