// CUDA's maths library in both precisions, printed well short of its last bits.
#include <cmath>
#include <cstdio>

constexpr int kFunctions = 28;

template <typename T>
__global__ void evaluate(const T* in, T (*out)[kFunctions]) {
  T x = in[threadIdx.x], whole;
  int exponent;
  T values[kFunctions] = {sin(x),
                          cos(x),
                          tan(x),
                          sin(x * 1048576),
                          asin(x / 16),
                          acos(x / 16),
                          atan2(x, T(-2)),
                          exp(x),
                          exp2(x),
                          expm1(x),
                          log(x),
                          log10(x),
                          log1p(x),
                          pow(x, T(2.5)),
                          sqrt(x),
                          cbrt(x),
                          hypot(x, T(3)),
                          sinh(x),
                          tanh(x),
                          erf(x),
                          lgamma(x),
                          tgamma(x),
                          fmod(x * 100, T(7)),
                          remainder(x * 100, T(7)),
                          floor(-x) + ceil(x) * 10 + round(x) * 100 + rint(x) * 1000,
                          frexp(x, &exponent),
                          modf(x, &whole),
                          ldexp(x, 5)};
  for (int f = 0; f < kFunctions; ++f) out[threadIdx.x][f] = values[f];
}

template <typename T>
void run(int digits) {
  T host[3] = {T(0.3125), T(2.5), T(9.75)}, results[3][kFunctions], *in, (*out)[kFunctions];
  cudaMalloc(&in, sizeof host);
  cudaMalloc(&out, sizeof results);
  cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice);
  evaluate<<<1, 3>>>(in, out);
  cudaMemcpy(results, out, sizeof results, cudaMemcpyDeviceToHost);
  for (int f = 0; f < kFunctions; ++f) {
    for (auto& row : results) printf("%20.*g", digits, (double)row[f]);
    printf("\n");
  }
}

int main() {
  run<float>(3);
  run<double>(11);
}
