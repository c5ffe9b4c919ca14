// Divergent loops in double precision, drawn as text.
#include <cstdio>

#define WIDTH 70
#define HEIGHT 22

struct Complex {
  double re, im;
  __device__ Complex operator*(const Complex& o) const {
    return {fma(re, o.re, -(im * o.im)), fma(re, o.im, im * o.re)};
  }
  __device__ Complex operator+(const Complex& o) const { return {re + o.re, im + o.im}; }
  __device__ double norm() const { return fma(re, re, im * im); }
};

__global__ void draw(char* picture) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= WIDTH || y >= HEIGHT) return;
  Complex c = {(x - 50) / 24.0, (y - 10.5) / 9.0}, z = c;
  int steps = 0;
  while (steps < 63 && z.norm() < 4) {
    z = z * z + c;
    ++steps;
  }
  picture[y * WIDTH + x] = steps == 63 ? '#' : ".,:-=+*%"[steps % 8];
}

int main() {
  char host[HEIGHT][WIDTH], *picture;
  cudaMalloc(&picture, sizeof host);
  draw<<<dim3(5, 3), dim3(16, 8)>>>(picture);
  cudaMemcpy(host, picture, sizeof host, cudaMemcpyDeviceToHost);
  for (auto& row : host) printf("%.*s\n", WIDTH, row);
}
