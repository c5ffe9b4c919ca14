// The first half of Llama's feed-forward block: silu(gate x) * (up x).

#include "mini_inference/kernel_tools.hpp"

namespace mini_inference {

constexpr int kGateThreads = 128;
constexpr int kSwigluWarps = 4;
constexpr int kSwigluDepth = 3;

// For a very negative gate the exponential overflows, and the quotient is rightly 0.
__device__ inline float gated(float gate, float up) { return gate / (1.0f + __expf(-gate)) * up; }

// For products that a GEMM has made. Tokens go along x, and packs of a row along y.
__global__ void gate_products(const Floats* gate_up, Pack* out, int packs) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  const std::size_t token = blockIdx.x;
  const int pack = blockIdx.y * kGateThreads + threadIdx.x;
  if (pack >= packs) return;
  const Floats gate = gate_up[2 * token * packs + pack];
  Floats up = gate_up[(2 * token + 1) * packs + pack];
  for (int i = 0; i < kPackSize; ++i) up.at[i] = gated(gate.at[i], up.at[i]);
  out[token * packs + pack] = narrow(up);
}

void silu_multiply(const float* gate_up, bf16* out, int tokens, int width, cudaStream_t stream) {
  const int packs = width / kPackSize;
  launch_overlapped(gate_products, dim3(tokens, ceil_div(packs, kGateThreads)), kGateThreads,
                    stream, reinterpret_cast<const Floats*>(gate_up), reinterpret_cast<Pack*>(out),
                    packs);
}

// A warp for each output. It walks the gate's row and up's row side by side, so that one load of x
// serves both and neither product goes through memory.
__global__ void __launch_bounds__(kSwigluWarps* kWarpSize)
    multiply_and_gate(const Pack* weight, const Pack* x, bf16* out, int width, int packs) {
  let_next_kernel_start();
  const int lane = threadIdx.x % kWarpSize;
  const int row = blockIdx.x * kSwigluWarps + threadIdx.x / kWarpSize;
  if (row >= width) return;
  const Pack* const gate_row = weight + static_cast<std::size_t>(row) * packs;
  const Pack* const up_row = gate_row + static_cast<std::size_t>(width) * packs;

  float gate = 0.0f, up = 0.0f;
  for (int start = 0; start < packs; start += kSwigluDepth * kWarpSize) {
    Pack gates[kSwigluDepth] = {}, ups[kSwigluDepth] = {}, xs[kSwigluDepth] = {};
#pragma unroll
    for (int i = 0; i < kSwigluDepth; ++i) {
      const int pack = start + i * kWarpSize + lane;
      if (pack < packs) gates[i] = __ldcs(gate_row + pack);
      if (pack < packs) ups[i] = __ldcs(up_row + pack);
    }
    wait_for_previous_kernel();
#pragma unroll
    for (int i = 0; i < kSwigluDepth; ++i) {
      const int pack = start + i * kWarpSize + lane;
      if (pack < packs) xs[i] = x[pack];
    }
#pragma unroll
    for (int i = 0; i < kSwigluDepth; ++i) {
      const Floats inputs = widen(xs[i]);
      gate += dot(widen(gates[i]), inputs);
      up += dot(widen(ups[i]), inputs);
    }
  }
  gate = warp_sum(gate);
  up = warp_sum(up);
  if (lane == 0) out[row] = __float2bfloat16(gated(gate, up));
}

void swiglu(const bf16* weight, const bf16* x, bf16* out, int width, int cols,
            cudaStream_t stream) {
  launch_overlapped(multiply_and_gate, ceil_div(width, kSwigluWarps), kSwigluWarps * kWarpSize,
                    stream, reinterpret_cast<const Pack*>(weight), reinterpret_cast<const Pack*>(x),
                    out, width, cols / kPackSize);
}

}  // namespace mini_inference
