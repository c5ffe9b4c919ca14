/// The router of a mixture of experts: which experts each token visits, and with what weights.
#pragma once

#include <climits>
#include <cmath>

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/cuda_check.hpp"
#include "tensorcraft/core/launch.hpp"

namespace tensorcraft::kernels {

namespace detail::routing {

constexpr int kWarps = 4;
constexpr int kMostPerLane = 32;

struct Choice {
  float logit;
  int expert;
};

// Every lane ends with the same winner, because the order leaves no ties.
__device__ inline Choice best_in_warp(Choice best) {
#if __CUDA_ARCH__ >= 800
  // One instruction reduces a warp, but only of integers. Floats order like their bits once the
  // magnitude of the negative ones is flipped. Adding zero makes -0 the same as 0.
  const auto flip = [](int bits) { return bits < 0 ? bits ^ INT_MAX : bits; };
  const int key = flip(__float_as_int(best.logit + 0.0f));
  const int top = __reduce_max_sync(kFullMask, key);
  return {__int_as_float(flip(top)),
          __reduce_min_sync(kFullMask, key == top ? best.expert : INT_MAX)};
#else
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    const float logit = __shfl_xor_sync(kFullMask, best.logit, distance);
    const int expert = __shfl_xor_sync(kFullMask, best.expert, distance);
    // Both sides are cheaper than the branch that || would need.
    const bool wins = (logit > best.logit) | ((logit == best.logit) & (expert < best.expert));
    best.logit = wins ? logit : best.logit;
    best.expert = wins ? expert : best.expert;
  }
  return best;
#endif
}

// Softmax's numerator. Infinity minus itself would be NaN.
__device__ inline float weight_of(float logit, float largest) {
  return expf(logit == largest ? 0.0f : logit - largest);
}

// A warp routes one token. Lane i keeps experts i, i + 32, ... in its registers.
template <typename T, int kPerLane>
__global__ void route_tokens(const T* gate_logits, int* expert_indices, float* expert_weights,
                             int batch_size, int num_experts, int top_k) {
  const int lane = threadIdx.x % kWarpSize;
  const size_t token = static_cast<size_t>(blockIdx.x) * kWarps + threadIdx.x / kWarpSize;
  if (token >= static_cast<size_t>(batch_size)) return;

  // A logit of minus infinity could not mark an expert as taken: masked experts have that logit,
  // and may still have to be chosen. Places past the last expert lose every tie, so never win.
  constexpr int kNotChosen = -1;
  float logits[kPerLane];
  int ranks[kPerLane];
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    const int expert = i * kWarpSize + lane;
    logits[i] = expert < num_experts ? to_float(gate_logits[token * num_experts + expert]) : NAN;
    logits[i] = fmaxf(logits[i], -INFINITY);  // NaN becomes minus infinity.
    ranks[i] = kNotChosen;
  }

  float largest = 0.0f, total = 0.0f;
  for (int rank = 0; rank < top_k; ++rank) {
    Choice best{-INFINITY, INT_MAX};
    // Downwards, so that of equal logits the lowest index has the last word.
#pragma unroll
    for (int i = kPerLane - 1; i >= 0; --i) {
      const bool wins = (ranks[i] == kNotChosen) & (logits[i] >= best.logit);
      best.logit = wins ? logits[i] : best.logit;
      best.expert = wins ? i * kWarpSize + lane : best.expert;
    }
    best = best_in_warp(best);
    // A loop, because an index that is not a constant would move the array out of the registers.
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      ranks[i] = best.expert == i * kWarpSize + lane ? rank : ranks[i];
    }
    if (rank == 0) largest = best.logit;
    total += weight_of(best.logit, largest);
  }

  const float share = 1.0f / total;
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    if (ranks[i] == kNotChosen) continue;
    expert_indices[token * top_k + ranks[i]] = i * kWarpSize + lane;
    expert_weights[token * top_k + ranks[i]] = weight_of(logits[i], largest) * share;
  }
}

}  // namespace detail::routing

/// Chooses the `top_k` largest logits in each row of `gate_logits`, `[batch_size, num_experts]`.
///
/// Both outputs are `[batch_size, top_k]`, best first; of equal logits the lower index comes first.
/// The weights are a softmax over the chosen logits alone, as in Mixtral, so they sum to 1. A logit
/// of `-inf` masks an expert, and NaN counts as `-inf`; if all are masked the weights are equal.
/// `num_experts` is at most 1024, and `top_k` is from 1 to `num_experts`.
template <typename T>
void launch_moe_router(const T* gate_logits, int* expert_indices, float* expert_weights,
                       int batch_size, int num_experts, int top_k, cudaStream_t stream = 0) {
  namespace routing = detail::routing;
  TC_REQUIRE(batch_size >= 0, "batch_size must not be negative");
  TC_REQUIRE(num_experts <= routing::kMostPerLane * kWarpSize, "num_experts must be at most 1024");
  TC_REQUIRE(top_k >= 1 && top_k <= num_experts, "top_k must be from 1 to num_experts");
  if (batch_size == 0) return;
  TC_REQUIRE(gate_logits && expert_indices && expert_weights, "a tensor is a null pointer");

  const int per_lane = ceil_div(num_experts, kWarpSize);
  const auto kernel = per_lane <= 2   ? routing::route_tokens<T, 2>
                      : per_lane <= 8 ? routing::route_tokens<T, 8>
                                      : routing::route_tokens<T, routing::kMostPerLane>;
  kernel<<<ceil_div(batch_size, routing::kWarps), routing::kWarps * kWarpSize, 0, stream>>>(
      gate_logits, expert_indices, expert_weights, batch_size, num_experts, top_k);
  TC_CUDA_CHECK_LAST();
}

}  // namespace tensorcraft::kernels
