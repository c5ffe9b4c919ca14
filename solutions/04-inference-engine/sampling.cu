// Chooses each sequence's next token on the device, so that only that token goes to the host.
//
// Nothing is sorted. Top-k and top-p each keep the logits from some floor upwards, and a floor can
// be found by bisection, with one sweep over the row for each guess. A block serves a sequence.

#include <cmath>

#include "mini_inference/kernel_tools.hpp"

namespace mini_inference {

constexpr int kSampleWarps = 32, kSampleThreads = kSampleWarps * kWarpSize;
constexpr int kSweepDepth = 16;

// Combines a value from every thread of the block, and gives each the result.
template <typename Combine>
__device__ float over_block(float value, Combine combine) {
  __shared__ float of_warps[kSampleWarps];
  const auto over_warp = [&](float x) {
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
      x = combine(x, __shfl_xor_sync(kAllLanes, x, distance));
    }
    return x;
  };
  value = over_warp(value);
  __syncthreads();  // The previous call's readers have finished.
  if (threadIdx.x % kWarpSize == 0) of_warps[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  return over_warp(of_warps[threadIdx.x % kWarpSize]);
}

__device__ inline float block_sum(float value) {
  return over_block(value, [](float a, float b) { return a + b; });
}

__device__ inline float block_max(float value) {
  return over_block(value, [](float a, float b) { return fmaxf(a, b); });
}

__device__ inline float block_min(float value) { return -block_max(-value); }

// Lane i gets the sum of lanes 0 to i.
__device__ inline float warp_running_sum(float value) {
  for (unsigned distance = 1; distance < kWarpSize; distance *= 2) {
    const float earlier = __shfl_up_sync(kAllLanes, value, distance);
    if (threadIdx.x % kWarpSize >= distance) value += earlier;
  }
  return value;
}

// A warp's stretch of the row. The stretches are in the order of the warps.
struct Stretch {
  const float* logits;
  int begin, end;

  // Calls visit(token, logit) for the lane's tokens in order, with many loads in flight. It may add
  // tokens past the end, whose logit is -inf.
  template <typename Visit>
  __device__ void sweep(Visit visit) const {
    for (int first = begin + threadIdx.x % kWarpSize; first < end;
         first += kSweepDepth * kWarpSize) {
      float loaded[kSweepDepth];
#pragma unroll
      for (int i = 0; i < kSweepDepth; ++i) {
        loaded[i] = first + i * kWarpSize < end ? logits[first + i * kWarpSize] : -INFINITY;
      }
#pragma unroll
      for (int i = 0; i < kSweepDepth; ++i) visit(first + i * kWarpSize, loaded[i]);
    }
  }
};

// The highest logit in [low, high] such that the weights of it and all above it reach `goal`. Each
// guess moves a bound onto a logit of the row, so the bounds meet after about a dozen.
template <typename Weigh>
__device__ float find_floor(const Stretch& stretch, float low, float high, float goal,
                            Weigh weigh) {
  while (low < high) {
    const float middle = low / 2 + high / 2, guess = middle > low ? middle : high;
    float above = 0.0f, next_up = high, next_down = low;
    stretch.sweep([&](int, float logit) {
      if (logit >= guess) {
        above += weigh(logit);
        next_up = fminf(next_up, logit);
      } else {
        next_down = fmaxf(next_down, logit);
      }
    });
    if (block_sum(above) >= goal) {
      low = block_min(next_up);
    } else {
      high = block_max(next_down);
    }
  }
  return low;
}

// The first lane with a weight at which the running sum passes `target`, or -1.
__device__ inline int first_past(float weight, float running_sum, float target) {
  return __ffs(__ballot_sync(kAllLanes, weight > 0.0f && running_sum > target)) - 1;
}

// The first token at which the running sum of weights passes `random` times their total. The
// warps' totals tell whose stretch holds it, and that warp alone goes on. Sums in different orders
// round differently, so if nothing passes the target, the last token with a weight is taken.
template <typename Weigh>
__device__ void draw(const Stretch& stretch, float random, Weigh weigh, int* chosen) {
  __shared__ float totals[kSampleWarps];
  const int lane = threadIdx.x % kWarpSize, warp = threadIdx.x / kWarpSize;
  const auto last_with = [](float weight) {
    return kWarpSize - 1 - __clz(__ballot_sync(kAllLanes, weight > 0.0f));
  };
  float mine = 0.0f;
  stretch.sweep([&](int, float logit) { mine += weigh(logit); });
  mine = warp_sum(mine);
  if (lane == 0) totals[warp] = mine;
  __syncthreads();

  const float through = warp_running_sum(totals[lane]);
  float target = random * __shfl_sync(kAllLanes, through, kWarpSize - 1);
  const int holder = first_past(totals[lane], through, target);
  if (warp != (holder >= 0 ? holder : max(last_with(totals[lane]), 0))) return;
  target -= __shfl_sync(kAllLanes, through - totals[lane], warp);

  int token = 0;
  for (int first = stretch.begin; first < stretch.end; first += kWarpSize) {
    const float weight = first + lane < stretch.end ? weigh(stretch.logits[first + lane]) : 0.0f;
    const int last = last_with(weight);
    if (last < 0) continue;
    const float running_sum = warp_running_sum(weight);
    const int found = first_past(weight, running_sum, target);
    token = first + (found >= 0 ? found : last);
    if (found >= 0) break;
    target -= __shfl_sync(kAllLanes, running_sum, kWarpSize - 1);
  }
  if (lane == 0) *chosen = token;
}

__global__ void __launch_bounds__(kSampleThreads)
    choose_tokens(const float* logits, Sampling sampling, int* chosen, int vocabulary) {
  const int sequence = blockIdx.x, warp = threadIdx.x / kWarpSize;
  const int length = ceil_div(vocabulary, kSampleThreads) * kWarpSize;
  const Stretch stretch{logits + static_cast<std::size_t>(sequence) * vocabulary, warp * length,
                        min((warp + 1) * length, vocabulary)};
  const float temperature = sampling.temperature[sequence];
  wait_for_previous_kernel();

  float best = -INFINITY, worst = INFINITY;
  int best_token = 0;
  stretch.sweep([&](int token, float logit) {
    if (logit > best) best = logit, best_token = token;
    if (logit > -INFINITY) worst = fminf(worst, logit);
  });
  const float top = block_max(best);
  if (temperature == 0.0f) {
    // A float holds any token below 2^24 exactly.
    const float first = block_min(best == top ? best_token : INFINITY);
    if (threadIdx.x == 0) chosen[sequence] = static_cast<int>(first);
    return;
  }

  float floor = block_min(worst);
  const int top_k = sampling.top_k[sequence];
  if (0 < top_k && top_k < vocabulary) {
    floor = find_floor(stretch, floor, top, top_k, [](float) { return 1.0f; });
  }
  const float coldness = fminf(1.0f / temperature, 1e30f);
  const auto weigh = [&](float logit) {
    return logit >= floor ? __expf((logit - top) * coldness) : 0.0f;
  };
  if (const float top_p = sampling.top_p[sequence]; top_p < 1.0f) {
    float mine = 0.0f;
    stretch.sweep([&](int, float logit) { mine += weigh(logit); });
    floor = find_floor(stretch, floor, top, top_p * block_sum(mine), weigh);
  }
  draw(stretch, sampling.random[sequence], weigh, chosen + sequence);
}

void sample(const float* logits, Sampling sampling, int* chosen, int sequences, int vocabulary,
            cudaStream_t stream) {
  launch_overlapped(choose_tokens, sequences, kSampleThreads, stream, logits, sampling, chosen,
                    vocabulary);
}

}  // namespace mini_inference
