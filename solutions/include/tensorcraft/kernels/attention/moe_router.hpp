/// The router of a mixture of experts: which experts each token visits, and with what weights.
#pragma once

#include <climits>
#include <cmath>

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/cuda_check.hpp"
#include "tensorcraft/core/launch.hpp"

namespace tensorcraft::kernels {

namespace detail::routing {

constexpr int kMostExperts = 4096;
constexpr int kWarps = 4;
constexpr int kSharedBytes = 48 * 1024;

struct Choice {
  float logit;
  int expert;

  // False for a NaN, which is how an expert that has been taken drops out. Minus infinity would
  // not do: a masked expert has that logit, and may still have to be chosen.
  __device__ bool beats(const Choice& other) const {
    return logit > other.logit || (logit == other.logit && expert < other.expert);
  }
};

// Every lane ends with the same winner, because the order leaves no ties.
__device__ inline Choice best_in_warp(Choice best) {
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    const Choice other{__shfl_xor_sync(kFullMask, best.logit, distance),
                       __shfl_xor_sync(kFullMask, best.expert, distance)};
    if (other.beats(best)) best = other;
  }
  return best;
}

// A warp routes one token. Lane i looks after experts i, i + 32, ... and ranks i, i + 32, ...
// Shared memory is only a place for arrays of any length: no lane reads what another wrote.
template <typename T>
__global__ void route_tokens(const T* gate_logits, int* expert_indices, float* expert_weights,
                             int batch_size, int num_experts, int top_k) {
  extern __shared__ float router_rows[];
  const int warp = threadIdx.x / kWarpSize;
  const int lane = threadIdx.x % kWarpSize;
  const size_t token = static_cast<size_t>(blockIdx.x) * (blockDim.x / kWarpSize) + warp;
  if (token >= static_cast<size_t>(batch_size)) return;

  float* logits = router_rows + warp * (num_experts + 2 * top_k);
  float* weights = logits + num_experts;
  int* chosen = reinterpret_cast<int*>(weights + top_k);
  for (int expert = lane; expert < num_experts; expert += kWarpSize) {
    // fmaxf turns a NaN in the input into minus infinity.
    logits[expert] = fmaxf(to_float(gate_logits[token * num_experts + expert]), -INFINITY);
  }

  float largest = 0.0f, total = 0.0f;
  for (int rank = 0; rank < top_k; ++rank) {
    Choice best{-INFINITY, INT_MAX};
    for (int expert = lane; expert < num_experts; expert += kWarpSize) {
      const Choice candidate{logits[expert], expert};
      if (candidate.beats(best)) best = candidate;
    }
    best = best_in_warp(best);
    if (best.expert % kWarpSize == lane) logits[best.expert] = NAN;

    // The first winner is the maximum that softmax subtracts. Infinity minus itself would be NaN.
    if (rank == 0) largest = best.logit;
    const float weight = best.logit == largest ? 1.0f : expf(best.logit - largest);
    total += weight;
    if (rank % kWarpSize == lane) {
      weights[rank] = weight;
      chosen[rank] = best.expert;
    }
  }

  for (int rank = lane; rank < top_k; rank += kWarpSize) {
    expert_indices[token * top_k + rank] = chosen[rank];
    expert_weights[token * top_k + rank] = weights[rank] / total;
  }
}

}  // namespace detail::routing

/// Chooses the `top_k` largest logits in each row of `gate_logits`, `[batch_size, num_experts]`.
///
/// Both outputs are `[batch_size, top_k]`, best first; of equal logits the lower index comes first.
/// The weights are a softmax over the chosen logits alone, as in Mixtral, so they sum to 1. A logit
/// of `-inf` masks an expert, and NaN counts as `-inf`; if all are masked the weights are equal.
/// `num_experts` is at most 4096, and `top_k` is from 1 to `num_experts`.
template <typename T>
void launch_moe_router(const T* gate_logits, int* expert_indices, float* expert_weights,
                       int batch_size, int num_experts, int top_k, cudaStream_t stream = 0) {
  namespace routing = detail::routing;
  TC_REQUIRE(batch_size >= 0, "batch_size must not be negative");
  TC_REQUIRE(num_experts <= routing::kMostExperts, "num_experts must be at most 4096");
  TC_REQUIRE(top_k >= 1 && top_k <= num_experts, "top_k must be from 1 to num_experts");
  if (batch_size == 0) return;
  TC_REQUIRE(gate_logits && expert_indices && expert_weights, "a tensor is a null pointer");

  const int bytes_per_warp = (num_experts + 2 * top_k) * sizeof(float);
  const int warps = routing::kWarps * bytes_per_warp <= routing::kSharedBytes ? routing::kWarps : 1;
  routing::route_tokens<<<ceil_div(batch_size, warps), warps * kWarpSize, warps * bytes_per_warp,
                          stream>>>(gate_logits, expert_indices, expert_weights, batch_size,
                                    num_experts, top_k);
  TC_CUDA_CHECK_LAST();
}

}  // namespace tensorcraft::kernels
