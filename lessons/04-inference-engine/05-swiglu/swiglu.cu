// swiglu: silu(gate) * up, where silu(g) = g / (1 + exp(-g)), in two forms.
//
//   silu_multiply is for many tokens, whose products a GEMM has made. gate_up is
//   [tokens, 2 * width], with all the gates of a row first, and out is [tokens, width].
//
//   swiglu is for one token, and makes the products itself. weight is [2 * width, cols], with all
//   the gate's rows first. x is [cols] and out is [width].
//
//   width and cols are multiples of 8. Calculate in fp32, and round to bf16 once, to the nearest.
//
// Graded: the right answers at every size, also for gates in the hundreds, with no memory fault and
// no race. On a GPU, at least 0.6 times the reference solution's speed. For one call of each, at
// width = 128, cols = 1024 and one token:
//
//   launches                                                  at most 2
//   global bytes moved, over the fewest possible              at most 1.7

#include "mini_inference/kernel_tools.hpp"  // With it, __float2bfloat16 rounds one value.

namespace mini_inference {

void silu_multiply(const float* gate_up, bf16* out, int tokens, int width, cudaStream_t stream) {
  // TODO
}

void swiglu(const bf16* weight, const bf16* x, bf16* out, int width, int cols,
            cudaStream_t stream) {
  // TODO: Start from your gemv.
}

}  // namespace mini_inference
