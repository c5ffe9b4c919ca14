// What the engine's kernels share.
#pragma once

#include <cuda_bf16.h>

#include "cuda_academy/cuda_academy.hpp"
#include "mini_inference/parts.hpp"
#include "tensorcraft/core/overlap.hpp"

namespace mini_inference {

using cuda_academy::ceil_div;
using tensorcraft::launch_overlapped;
using tensorcraft::let_next_kernel_start;
using tensorcraft::wait_for_previous_kernel;

constexpr int kWarpSize = 32;
constexpr unsigned kAllLanes = 0xffffffffu;

// Eight bf16 values: the 16 bytes that a thread can move at once. Cast a `bf16*` to `Pack*`.
using Pack = uint4;
constexpr int kPackSize = 8;

// Eight floats, which move as two accesses of 16 bytes.
struct alignas(16) Floats {
  float at[kPackSize];
};

// A bf16 is the upper half of a float, so widening one takes a shift or a mask.
__device__ inline Floats widen(Pack pack) {
  const auto low = [](unsigned pair) { return __uint_as_float(pair << 16); };
  const auto high = [](unsigned pair) { return __uint_as_float(pair & 0xffff0000u); };
  return {{low(pack.x), high(pack.x), low(pack.y), high(pack.y), low(pack.z), high(pack.z),
           low(pack.w), high(pack.w)}};
}

// Rounds each to the nearest bf16.
__device__ inline Pack narrow(const Floats& floats) {
  const auto pair = [&](int i) {
    const __nv_bfloat162_raw both = __floats2bfloat162_rn(floats.at[i], floats.at[i + 1]);
    return both.x | unsigned{both.y} << 16;
  };
  return {pair(0), pair(2), pair(4), pair(6)};
}

__device__ inline float dot(const Floats& a, const Floats& b) {
  float sum = a.at[0] * b.at[0];
#pragma unroll
  for (int i = 1; i < kPackSize; ++i) sum += a.at[i] * b.at[i];
  return sum;
}

// All 32 lanes must call it, and each gets the sum.
__device__ inline float warp_sum(float value) {
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  return value;
}

}  // namespace mini_inference
