// attention-mma: for every head, compute out = softmax(Q K' / sqrt(head_size)) V on tensor cores.
//
//   q, k, v and out are [batch][heads][length][head_size] halves. head_size is 64 or 128. The other
//   sizes are at least 1, and need not be a multiple of anything. Under `causal`, query i sees keys
//   0 to i. Scores can be in the hundreds, of either sign: keep them in fp32, and scale them there,
//   not in Q. Only the weights and the result may be rounded to halves. Launch on `stream`.
//
// Graded: the right answer at every size, with no memory fault and no race. On a GPU, at least 0.5
// times the reference solution's speed. For one causal head of length 512 and size 64:
//
//   share of FLOPs on tensor cores                            at least 0.9
//   FLOPs on tensor cores, over the fewest possible           at most 1.6
//   writes to global memory, per byte of output               at most 1.25
//   global-memory bytes per FLOP                              at most 0.04
//   share of shared-memory wavefronts that are conflicts      at most 0.1

#include <cuda_fp16.h>

#include "cuda_academy/cuda_academy.hpp"
#include "tensorcraft/ptx/async_copy.hpp"
#include "tensorcraft/ptx/fragments.hpp"
#include "tensorcraft/ptx/swizzled_tile.hpp"

namespace hpc {

using namespace tensorcraft::ptx;

void attention(const half* q, const half* k, const half* v, half* out, int batch, int heads,
               int length, int head_size, bool causal, cudaStream_t stream) {
  // TODO
}

}  // namespace hpc
