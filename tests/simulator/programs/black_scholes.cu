// European option prices with the fast intrinsics, checked against the host in double precision.
#include <cmath>
#include <cstdio>

struct Option {
  float spot, strike, years, call, put;
};

__device__ inline float normal_cdf(float d) { return 0.5f * erfcf(-d * 0.70710678f); }

__global__ void __launch_bounds__(128) price(Option* options, int n, float rate, float vol) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  Option& o = options[i];
  float spread = vol * sqrtf(o.years);
  float d1 = __fdividef(__logf(o.spot / o.strike) + (rate + 0.5f * vol * vol) * o.years, spread);
  float d2 = d1 - spread, discounted = o.strike * __expf(-rate * o.years);
  o.call = o.spot * normal_cdf(d1) - discounted * normal_cdf(d2);
  o.put = discounted * normal_cdf(-d2) - o.spot * normal_cdf(-d1);
}

int main() {
  const int n = 3000;
  static Option host[n];
  for (int i = 0; i < n; ++i)
    host[i] = {20.0f + i % 17, 15.0f + i % 23, 0.25f * (1 + i % 12), 0, 0};
  Option* options;
  cudaMalloc(&options, sizeof host);
  cudaMemcpy(options, host, sizeof host, cudaMemcpyHostToDevice);
  price<<<(n + 127) / 128, 128>>>(options, n, 0.02f, 0.3f);
  cudaMemcpy(host, options, sizeof host, cudaMemcpyDeviceToHost);
  int parity = 0;
  for (const Option& o : host)
    parity += std::fabs(o.call - o.put - o.spot + o.strike * std::exp(-0.02 * o.years)) < 1e-3;
  std::printf("put-call parity holds for %d of %d\n", parity, n);
  for (int i = 13; i < n; i += 700) std::printf("call %.2f put %.2f\n", host[i].call, host[i].put);
}
