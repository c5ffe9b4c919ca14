// As the hints have it: 32 guesses for each floor, and one thread that walks.

#include <cmath>

#include "mini_inference/kernel_tools.hpp"

namespace mini_inference {

constexpr int kThreads = 1024;

template <typename Combine>
__device__ float over_block(float value, Combine combine) {
  __shared__ float of_warps[32];
  for (int i = 16; i > 0; i /= 2) value = combine(value, __shfl_xor_sync(kAllLanes, value, i));
  __syncthreads();
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
  __syncthreads();
  value = of_warps[threadIdx.x % 32];
  for (int i = 16; i > 0; i /= 2) value = combine(value, __shfl_xor_sync(kAllLanes, value, i));
  return value;
}

__device__ unsigned key(float logit) {
  const unsigned bits = __float_as_uint(logit + 0.0f);
  return bits ^ (bits >> 31 ? ~0u : 1u << 31);
}

__global__ void __launch_bounds__(kThreads)
    kernel(const float* logits, Sampling sampling, int* chosen, int vocabulary) {
  __shared__ float totals[kThreads];
  const int s = blockIdx.x;
  logits += s * vocabulary;
  const auto larger = [](float a, float b) { return fmaxf(a, b); };
  float top = -INFINITY, first = -INFINITY;
  for (int i = threadIdx.x; i < vocabulary; i += kThreads) top = fmaxf(top, logits[i]);
  top = over_block(top, larger);
  const float temperature = sampling.temperature[s];
  if (temperature == 0.0f) {
    for (int i = threadIdx.x; i < vocabulary; i += kThreads) {
      if (logits[i] == top) first = fmaxf(first, -i);
    }
    first = over_block(first, larger);
    if (threadIdx.x == 0) chosen[s] = -first;
    return;
  }

  unsigned floor = 0;
  const auto weigh = [&](float x) { return key(x) >= floor ? expf((x - top) / temperature) : 0; };
  const auto sum_from = [&](unsigned guess, auto amount) {
    float sum = 0.0f;
    for (int i = threadIdx.x; i < vocabulary; i += kThreads) {
      if (key(logits[i]) >= guess) sum += amount(logits[i]);
    }
    return over_block(sum, [](float a, float b) { return a + b; });
  };
  const auto bisect = [&](float goal, auto amount) {
    unsigned found = 0;
    for (unsigned bit = 1u << 31; bit > 0; bit /= 2) {
      if (sum_from(found | bit, amount) >= goal) found |= bit;
    }
    return found;
  };
  if (sampling.top_k[s] > 0) floor = bisect(sampling.top_k[s], [](float) { return 1.0f; });
  if (sampling.top_p[s] < 1.0f) floor = bisect(sampling.top_p[s] * sum_from(0, weigh), weigh);

  const int length = ceil_div(vocabulary, kThreads);
  const auto weight_at = [&](int i) { return i < vocabulary ? weigh(logits[i]) : 0.0f; };
  float mine = 0.0f;
  for (int i = 0; i < length; ++i) mine += weight_at(threadIdx.x * length + i);
  totals[threadIdx.x] = mine;
  __syncthreads();
  if (threadIdx.x > 0) return;
  float target = 0.0f;
  for (float total : totals) target += total;
  target *= sampling.random[s];
  const auto walk = [&](int count, auto amount) {
    int last = 0;
    float left = target;
    for (int i = 0; i < count && left >= 0.0f; ++i) {
      if (amount(i) > 0.0f) last = i, target = left, left -= amount(i);
    }
    return last;
  };
  const int begin = length * walk(kThreads, [&](int i) { return totals[i]; });
  chosen[s] = begin + walk(length, [&](int i) { return weight_at(begin + i); });
}

void sample(const float* logits, Sampling sampling, int* chosen, int sequences, int vocabulary,
            cudaStream_t stream) {
  kernel<<<sequences, kThreads, 0, stream>>>(logits, sampling, chosen, vocabulary);
}

}  // namespace mini_inference
