// y = weight x for one token. Each weight is used once, so all that counts is how fast they arrive.

#include "mini_inference/kernel_tools.hpp"

namespace mini_inference {

constexpr int kGemvWarps = 4;

// A warp for each row. A lane asks for kDepth packs before it uses the first, so it waits for
// memory once and not kDepth times.
template <int kDepth>
__global__ void __launch_bounds__(kGemvWarps* kWarpSize)
    multiply_rows(const Pack* weight, const Pack* x, float* y, int rows, int packs) {
  let_next_kernel_start();
  const int lane = threadIdx.x % kWarpSize;
  const int row = blockIdx.x * kGemvWarps + threadIdx.x / kWarpSize;
  if (row >= rows) return;
  weight += static_cast<std::size_t>(row) * packs;

  float sum = 0.0f;
  for (int start = 0; start < packs; start += kDepth * kWarpSize) {
    Pack weights[kDepth] = {}, xs[kDepth] = {};
#pragma unroll
    for (int i = 0; i < kDepth; ++i) {
      const int pack = start + i * kWarpSize + lane;
      // A streaming load: weights should not push what is used again out of the L2 cache.
      if (pack < packs) weights[i] = __ldcs(weight + pack);
    }
    // The weights are on their way while the previous kernel still computes x.
    wait_for_previous_kernel();
#pragma unroll
    for (int i = 0; i < kDepth; ++i) {
      const int pack = start + i * kWarpSize + lane;
      if (pack < packs) xs[i] = x[pack];
    }
#pragma unroll
    for (int i = 0; i < kDepth; ++i) sum += dot(widen(weights[i]), widen(xs[i]));
  }
  sum = warp_sum(sum);
  if (lane == 0) y[row] = sum;
}

void gemv(const bf16* weight, const bf16* x, float* y, int rows, int cols, cudaStream_t stream) {
  const int packs = cols / kPackSize;
  // Depth costs registers, and a short row has no use for it.
  launch_overlapped(packs <= 3 * kWarpSize ? multiply_rows<3> : multiply_rows<6>,
                    ceil_div(rows, kGemvWarps), kGemvWarps * kWarpSize, stream,
                    reinterpret_cast<const Pack*>(weight), reinterpret_cast<const Pack*>(x), y,
                    rows, packs);
}

}  // namespace mini_inference
