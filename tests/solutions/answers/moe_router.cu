// A warp for each token, with the logits in registers.

#include <climits>

#include "tensorcraft/core/launch.hpp"

namespace tensorcraft::kernels {

__global__ void route(const float* gate_logits, int* indices, float* weights, int tokens,
                      int experts, int top_k) {
  const int token = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  if (token >= tokens) return;
  float logits[12];
#pragma unroll
  for (int i = 0; i < 12; ++i) {
    logits[i] = 32 * i + lane < experts ? gate_logits[token * experts + 32 * i + lane] : NAN;
  }

  float largest = 0, total = 0, my_weight = 0;
  int my_expert = 0;
  for (int rank = 0; rank < top_k; ++rank) {
    float best = -INFINITY;
    int winner = INT_MAX;
    const auto consider = [&](float logit, int expert) {
      if (logit > best || (logit == best && expert < winner)) best = logit, winner = expert;
    };
#pragma unroll
    for (int i = 0; i < 12; ++i) consider(logits[i], 32 * i + lane);
    for (int distance = 16; distance > 0; distance /= 2) {
      consider(__shfl_xor_sync(kFullMask, best, distance),
               __shfl_xor_sync(kFullMask, winner, distance));
    }
#pragma unroll
    for (int i = 0; i < 12; ++i) logits[i] = 32 * i + lane == winner ? NAN : logits[i];
    if (rank == 0) largest = best;
    const float weight = __expf(best - largest);
    total += weight;
    if (lane == rank) my_weight = weight, my_expert = winner;
  }
  if (lane >= top_k) return;
  indices[token * top_k + lane] = my_expert;
  weights[token * top_k + lane] = my_weight / total;
}

template <typename T>
void launch_moe_router(const T* gate_logits, int* expert_indices, float* expert_weights,
                       int batch_size, int num_experts, int top_k, cudaStream_t stream) {
  route<<<ceil_div(batch_size, 8), 256, 0, stream>>>(gate_logits, expert_indices, expert_weights,
                                                     batch_size, num_experts, top_k);
}

}  // namespace tensorcraft::kernels
