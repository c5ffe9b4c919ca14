// fix-the-race: this tiled kernel computes C = alpha * A * B + beta * C, and on a GPU it may
// give the right answer. It is still wrong. Grade it, read the finding and repair it, keeping the
// tiles.
//
//   A is m x k, B is k x n, C is m x n: row-major floats in device memory. Every size is at
//   least 1, and need not be a multiple of anything. C holds numbers on entry. Launch on `stream`.
//
// Graded: the right answer at every size, with no memory fault and no race. At m = n = 256, k =
// 128:
//
//   global-memory bytes per FLOP                              at most 0.35

#include "cuda_academy/cuda_academy.hpp"

namespace sgemm {

using cuda_academy::ceil_div;

constexpr int kTile = 16;  // A block computes kTile x kTile elements of C.
using Tile = float[kTile][kTile];

// size_t, because row * cols can be too large for an int even when both factors fit.
__device__ size_t offset(int row, int col, int cols) {
  return static_cast<size_t>(row) * cols + col;
}

// Each thread of the block fetches one element. Zeros stand in for those outside the matrix.
__device__ void load_tile(Tile& tile, const float* matrix, int rows, int cols, int first_row,
                          int first_col) {
  const int row = first_row + threadIdx.y;
  const int col = first_col + threadIdx.x;
  const bool inside = row < rows && col < cols;
  tile[threadIdx.y][threadIdx.x] = inside ? matrix[offset(row, col, cols)] : 0.0f;
}

__global__ void sgemm_tiled(const float* a, const float* b, float* c, int m, int n, int k,
                            float alpha, float beta) {
  __shared__ Tile a_tile;
  __shared__ Tile b_tile;

  // Blocks are numbered along x alone, row by row of tiles, because gridDim.y stops at 65535.
  const int tiles_across = ceil_div(n, kTile);
  const int block_row = blockIdx.x / tiles_across * kTile;
  const int block_col = blockIdx.x % tiles_across * kTile;

  float sum = 0.0f;
  for (int k_start = 0; k_start < k; k_start += kTile) {
    load_tile(a_tile, a, m, k, block_row, k_start);
    load_tile(b_tile, b, k, n, k_start, block_col);
    __syncthreads();

    for (int i = 0; i < kTile; ++i) {
      sum += a_tile[threadIdx.y][i] * b_tile[i][threadIdx.x];
    }
  }

  const int row = block_row + threadIdx.y;
  const int col = block_col + threadIdx.x;
  if (row < m && col < n) {
    float& out = c[offset(row, col, n)];
    out = alpha * sum + beta * out;
  }
}

void launch(const float* a, const float* b, float* c, int m, int n, int k, float alpha, float beta,
            cudaStream_t stream) {
  const dim3 block(kTile, kTile);
  const int blocks = ceil_div(m, kTile) * ceil_div(n, kTile);
  sgemm_tiled<<<blocks, block, 0, stream>>>(a, b, c, m, n, k, alpha, beta);
  CUDA_CHECK(cudaGetLastError());
}

}  // namespace sgemm
