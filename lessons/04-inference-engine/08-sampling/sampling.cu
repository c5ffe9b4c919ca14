// sampling: choose each sequence's next token from its row of logits.
//
//   logits is [sequences, vocabulary], and some may be -inf. chosen and each array of `sampling`
//   are [sequences]. A temperature of 0 takes the first of the highest logits. Otherwise:
//
//   1. A token's weight is exp(logit / temperature).
//   2. If top_k > 0, the top_k highest logits stay, and any that equal the last of them.
//   3. If top_p < 1, the fewest of the highest stay whose weights reach top_p times the weight that
//      step 2 left, and any that equal the last of them.
//   4. Going through those that stay in the order of their ids, take the first at which the running
//      sum of weights exceeds `random` times their total. 0 <= random < 1.
//
// Graded: exactly the right token, with no memory fault and no race. On a GPU, at least 0.1 times
// the reference solution's speed. For 4096 logits, with top_k = 200 and a top_p:
//
//   bytes copied to the host                                  0
//   passes over the logits                                    at most 100

#include <cmath>

#include "mini_inference/kernel_tools.hpp"       // Sampling is in parts.hpp.
#include "tensorcraft/kernels/reduce/block.hpp"  // block_reduce

namespace mini_inference {

void sample(const float* logits, Sampling sampling, int* chosen, int sequences, int vocabulary,
            cudaStream_t stream) {
  // TODO
}

}  // namespace mini_inference
