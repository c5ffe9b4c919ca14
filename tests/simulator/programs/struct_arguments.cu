// Padded structs, arrays in parameters, functors and lambdas as kernel arguments.
#include <cstdio>

struct Polynomial {
  char degree;
  double coefficients[5];
  bool negate;
  short offset;
};

struct Clamp {
  float low, high;
  __device__ float operator()(float x) const { return fminf(fmaxf(x, low), high); }
};

__global__ void evaluate(const __grid_constant__ Polynomial p, signed char step, float* out) {
  double x = step * (int)threadIdx.x, y = 0;
  for (int k = p.degree; k >= 0; --k) y = y * x + p.coefficients[k];
  out[threadIdx.x] = (p.negate ? -y : y) + p.offset;
}

template <class... F>
__global__ void apply(float* x, F... f) {
  ((x[threadIdx.x] = f(x[threadIdx.x])), ...);
}

void print(const float* device) {
  float host[8];
  cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost);
  for (float v : host) printf("%g ", v);
  printf("\n");
}

int main() {
  float* x;
  cudaMalloc(&x, 8 * sizeof(float));
  Polynomial p = {3, {1, -2, 0.5, 0.25}, true, -7};
  evaluate<<<1, 8>>>(p, -2, x);
  print(x);
  float gain = 1.5f;
  apply<<<1, 8>>>(x, Clamp{-10, 100}, [=] __device__(float v) { return v * gain; });
  print(x);
  signed char step = 1;
  void* arguments[] = {&p, &step, &x};
  cudaLaunchKernel((void*)evaluate, dim3(1), dim3(8), arguments, 0, nullptr);
  print(x);
}
