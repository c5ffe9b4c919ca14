// embedding: out[t] = table[ids[t]] for each token t, widened from bf16 to float.
//
//   table is [vocabulary, hidden], ids is [tokens] and out is [tokens, hidden]. hidden is a
//   multiple of 8, and every id is in the table. In this module every array starts at a multiple
//   of 16 bytes, and a part only queues kernels on `stream`: it neither allocates nor waits.
//
// Graded: exact values at every size, with no memory fault. On a GPU, at least 0.5 times the
// reference solution's speed. At 16 tokens of 1024:
//
//   bytes per global access                                   at least 10

#include "mini_inference/kernel_tools.hpp"  // Pack, Floats, widen

namespace mini_inference {

// A block for each token. A row is `packs` groups of eight values.
__global__ void gather_rows(const Pack* table, const int* ids, Floats* out, int packs) {
  // TODO: Find this token's row of the table, and its row of `out`.

  // TODO: Copy the row, one pack for each thread at a time.
}

void embed(const bf16* table, const int* ids, float* out, int tokens, int hidden,
           cudaStream_t stream) {
  gather_rows<<<tokens, 128, 0, stream>>>(reinterpret_cast<const Pack*>(table), ids,
                                          reinterpret_cast<Floats*>(out), hidden / kPackSize);
  CUDA_CHECK(cudaGetLastError());
}

}  // namespace mini_inference
