// Virtual functions and tables of function pointers, with lanes going to different targets.
#include <cstdio>

struct Shape {
  __device__ virtual float area() const = 0;
};

struct Square : Shape {
  float side;
  __device__ explicit Square(float s) : side(s) {}
  __device__ float area() const override { return side * side; }
};

struct Triangle : Shape {
  float base, height;
  __device__ Triangle(float b, float h) : base(b), height(h) {}
  __device__ float area() const override { return base * height / 2; }
};

__device__ __noinline__ float measure(const Shape& shape) { return shape.area(); }

typedef float (*Operation)(float, float);
__device__ float add(float a, float b) { return a + b; }
__device__ float subtract(float a, float b) { return a - b; }
__device__ float multiply(float a, float b) { return a * b; }
__device__ Operation operations[] = {add, subtract, multiply};

__global__ void run(float* out, Operation last) {
  int t = threadIdx.x;
  Square square(t);
  Triangle triangle(t, 3);
  const Shape* shapes[] = {&square, &triangle};
  out[t] = last(operations[t % 3](measure(*shapes[t % 2]), 4), 10);
}

int main() {
  float host[12], *out;
  Operation last;
  cudaMalloc(&out, sizeof host);
  cudaMemcpyFromSymbol(&last, operations, sizeof last, 2 * sizeof last);
  run<<<1, 12>>>(out, last);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  for (float v : host) printf("%g\n", v);
}
