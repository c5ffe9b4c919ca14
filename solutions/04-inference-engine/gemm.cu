// A prompt's many tokens make each product a GEMM, which TensorCraft has already.

#include "mini_inference/parts.hpp"
#include "tensorcraft/kernels/gemm/linear.hpp"

void mini_inference::gemm(const bf16* weight, const bf16* x, float* y, int tokens, int rows,
                          int cols, cudaStream_t stream) {
  tensorcraft::kernels::linear<bf16, float>(x, weight, y, tokens, rows, cols, stream);
}
