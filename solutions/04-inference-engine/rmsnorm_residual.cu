// Adds a layer's result to the residual stream and normalises the sum, in one pass.

#include "mini_inference/kernel_tools.hpp"

namespace mini_inference {

// A block for each token and a thread for each pack. The sum stays in registers while the block
// works out its mean square, so nothing is read twice.
__global__ void __launch_bounds__(1024)
    add_and_normalize(Floats* residual, const Floats* update, const Pack* weight, Pack* out,
                      int packs, float epsilon) {
  __shared__ float warp_squares[kWarpSize];
  let_next_kernel_start();
  const int pack = threadIdx.x, lane = pack % kWarpSize, warps = blockDim.x / kWarpSize;
  const std::size_t at = static_cast<std::size_t>(blockIdx.x) * packs + pack;
  // Threads past the row stay, with zeros: the shuffles need whole warps.
  const bool inside = pack < packs;
  const Floats gain = widen(inside ? weight[pack] : Pack{});
  wait_for_previous_kernel();

  Floats sum{};
  if (inside) {
    const Floats old = residual[at], added = update[at];
    for (int i = 0; i < kPackSize; ++i) sum.at[i] = old.at[i] + added.at[i];
    residual[at] = sum;
  }

  const float of_warp = warp_sum(dot(sum, sum));
  if (lane == 0) warp_squares[pack / kWarpSize] = of_warp;
  __syncthreads();
  const float squares = warp_sum(lane < warps ? warp_squares[lane] : 0.0f);

  const float scale = rsqrtf(squares / (packs * kPackSize) + epsilon);
  for (int i = 0; i < kPackSize; ++i) sum.at[i] *= scale * gain.at[i];
  if (inside) out[at] = narrow(sum);
}

void rmsnorm_residual(float* residual, const float* update, const bf16* weight, bf16* out,
                      int tokens, int hidden, float epsilon, cudaStream_t stream) {
  const int packs = hidden / kPackSize;
  launch_overlapped(add_and_normalize, tokens, ceil_div(packs, kWarpSize) * kWarpSize, stream,
                    reinterpret_cast<Floats*>(residual), reinterpret_cast<const Floats*>(update),
                    reinterpret_cast<const Pack*>(weight), reinterpret_cast<Pack*>(out), packs,
                    epsilon);
}

}  // namespace mini_inference
