// What benchmarks/simulator_speed.py runs. Arguments: add, sgemm or one-block; n; k.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

constexpr int kTile = 16;

// Blocks stride over the tiles of C, so that a grid of one block can do all of the work.
__global__ void tiled_sgemm(const float* a, const float* b, float* c, int n, int k) {
  __shared__ float a_tile[kTile][kTile], b_tile[kTile][kTile];
  const int tiles = n / kTile;
  for (int tile = blockIdx.x; tile < tiles * tiles; tile += gridDim.x) {
    const int row = tile / tiles * kTile + threadIdx.y, col = tile % tiles * kTile + threadIdx.x;
    float sum = 0;
    for (int k0 = 0; k0 < k; k0 += kTile) {
      a_tile[threadIdx.y][threadIdx.x] = a[row * k + k0 + threadIdx.x];
      b_tile[threadIdx.y][threadIdx.x] = b[(k0 + threadIdx.y) * n + col];
      __syncthreads();
      for (int i = 0; i < kTile; ++i) sum += a_tile[threadIdx.y][i] * b_tile[i][threadIdx.x];
      __syncthreads();
    }
    c[row * n + col] = sum;
  }
}

__global__ void vector_add(const float* a, const float* b, float* c, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}

int main(int, char** argv) {
  const bool adding = !strcmp(argv[1], "add");
  const int n = atoi(argv[2]), k = atoi(argv[3]);
  const size_t in_count = adding ? n : size_t(n) * k, out_count = adding ? n : size_t(n) * n;
  std::vector<float> in(in_count, 1), out(out_count);
  float *a, *b, *c;
  cudaMalloc(&a, in_count * sizeof(float));
  cudaMalloc(&b, in_count * sizeof(float));
  cudaMalloc(&c, out_count * sizeof(float));
  cudaMemcpy(a, in.data(), in_count * sizeof(float), cudaMemcpyHostToDevice);
  cudaMemcpy(b, in.data(), in_count * sizeof(float), cudaMemcpyHostToDevice);
  if (adding) {
    vector_add<<<(n + 255) / 256, 256>>>(a, b, c, n);
  } else {
    const int blocks = strcmp(argv[1], "one-block") ? n / kTile * (n / kTile) : 1;
    tiled_sgemm<<<blocks, dim3(kTile, kTile)>>>(a, b, c, n, k);
  }
  cudaMemcpy(out.data(), c, out_count * sizeof(float), cudaMemcpyDeviceToHost);
  return out.back() != (adding ? 2 : k);
}
