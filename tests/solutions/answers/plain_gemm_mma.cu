// Padded tiles and two buffers. Unaligned rows are filled a half at a time.
#include "cuda_academy/cuda_academy.hpp"
#include "tensorcraft/ptx/fragments.hpp"

namespace hpc {

using namespace tensorcraft::ptx;

constexpr int kTile = 128, kDepth = 64, kThreads = 128;

struct Stage {
  half a[kTile][kDepth + PAD];
  half b[kDepth][kTile + PAD];
};

template <int kRows, int kStride>
__device__ void fill(half (&tile)[kRows][kStride], const half* matrix, int rows, int cols, int top,
                     int left) {
  constexpr int kChunks = (kStride - PAD) / 8;
#pragma unroll
  for (int first = 0; first < kRows * kChunks; first += kThreads) {
    const int row = (first + threadIdx.x) / kChunks, col = threadIdx.x % kChunks * 8;
    const half* from = matrix + static_cast<size_t>(top + row) * cols + left + col;
    if (cols % 8 == 0) {
      copy_async<16>(&tile[row][col], from, top + row < rows && left + col < cols);
    } else {
#pragma unroll 1
      for (int i = 0; i < 8; ++i) {
        tile[row][col + i] = top + row < rows && left + col + i < cols ? from[i] : half{};
      }
    }
  }
}

__global__ void __launch_bounds__(kThreads)
    product(const half* a, const half* b, float* c, int m, int n, int k, float alpha, float beta) {
  extern __shared__ __align__(16) Stage stages[];
  const int top = blockIdx.y * kTile, left = blockIdx.x * kTile, lane = threadIdx.x % 32;
  const int warp_row = threadIdx.x / 64 * 64, warp_col = threadIdx.x / 32 % 2 * 64;
  const auto start = [&](int step) {
    fill(stages[step % 2].a, a, m, k, top, step * kDepth);
    fill(stages[step % 2].b, b, k, n, step * kDepth, left);
    commit_copies();
  };

  float sums[4][8][4] = {};
  start(0);
  for (int step = 0; step * kDepth < k; ++step) {
    wait_for_copies<0>();
    __syncthreads();
    if ((step + 1) * kDepth < k) start(step + 1);
    const Stage& stage = stages[step % 2];
#pragma unroll
    for (int depth = 0; depth < kDepth; depth += 16) {
      unsigned x[4][4], y[4][4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        load_matrices(x[i], &stage.a[warp_row + 16 * i + lane % 16][depth + lane / 16 * 8]);
        load_matrices_transposed(y[i],
                                 &stage.b[depth + lane % 16][warp_col + 16 * i + lane / 16 * 8]);
      }
#pragma unroll
      for (int i = 0; i < 32; ++i) {
        mma(sums[i / 8][i % 8], x[i / 8], y[i % 8 / 2][i % 2 * 2], y[i % 8 / 2][i % 2 * 2 + 1]);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < 128; ++i) {
    const int row = top + warp_row + i / 32 * 16 + i / 2 % 2 * 8 + lane / 4;
    const int col = left + warp_col + i / 4 % 8 * 8 + lane % 4 * 2 + i % 2;
    if (row >= m || col >= n) continue;
    float& out = c[static_cast<size_t>(row) * n + col];
    out = alpha * sums[i / 32][i / 4 % 8][i % 4] + beta * out;
  }
}

void hgemm(const half* a, const half* b, float* c, int m, int n, int k, float alpha, float beta,
           cudaStream_t stream) {
  const dim3 grid(cuda_academy::ceil_div(n, kTile), cuda_academy::ceil_div(m, kTile));
  cudaFuncSetAttribute(product, cudaFuncAttributeMaxDynamicSharedMemorySize, 2 * sizeof(Stage));
  product<<<grid, kThreads, 2 * sizeof(Stage), stream>>>(a, b, c, m, n, k, alpha, beta);
}

}  // namespace hpc
