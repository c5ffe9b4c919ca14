// rmsnorm-residual: for each token's row,
//
//   residual += update
//   out = residual / sqrt(mean(residual^2) + epsilon) * weight
//
//   residual, update and out are [tokens, hidden], and weight is [hidden]. hidden is a multiple of
//   8, and at most 8192. Calculate in fp32, and round to bf16 once, to the nearest.
//
// Graded: the right answer at every size, with no memory fault and no race. On a GPU, at least 0.6
// times the reference solution's speed. At 16 tokens of 2048:
//
//   launches                                                  at most 1
//   global bytes moved, over the fewest possible              at most 1.25

#include "mini_inference/kernel_tools.hpp"  // Pack, Floats, widen, narrow, dot, warp_sum

namespace mini_inference {

__global__ void __launch_bounds__(1024)
    add_and_normalize(Floats* residual, const Floats* update, const Pack* weight, Pack* out,
                      int packs, float epsilon) {
  // TODO: Add, store the sum, and hold on to it.

  // TODO: Find the row's mean square, with the whole block.

  // TODO: Scale what you held.
}

void rmsnorm_residual(float* residual, const float* update, const bf16* weight, bf16* out,
                      int tokens, int hidden, float epsilon, cudaStream_t stream) {
  // TODO: Launch a block for each token. How many threads does it need?
}

}  // namespace mini_inference
