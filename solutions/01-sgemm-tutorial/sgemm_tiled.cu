// C = alpha * A * B + beta * C, through tiles in shared memory.
//
// The threads of a block need the same rows of A and columns of B. So they walk along k together:
// each fetches one element of each tile, and every element fetched is used kTile times.
//
//          A                  B              C
//   +----+----+----+     +----+----+    +----+----+
//   | 1  | 2  | 3  |     |    | 1  |    |    |####|    #### = A1 B1 + A2 B2 + A3 B3
//   +----+----+----+     +----+----+    +----+----+
//   |    |    |    |     |    | 2  |    |    |    |
//   +----+----+----+     +----+----+    +----+----+
//                        |    | 3  |
//                        +----+----+

#include "cuda_academy/cuda_academy.hpp"

namespace sgemm {

using cuda_academy::ceil_div;

constexpr int kTile = 32;  // A block computes kTile x kTile elements of C.

// size_t, because row * cols can be too large for an int even when both factors fit.
__device__ size_t offset(int row, int col, int cols) {
  return static_cast<size_t>(row) * cols + col;
}

// Zeros add nothing to a sum, so padding with them lets a tile hang over the matrix's edge.
__device__ float load_or_zero(const float* matrix, int rows, int cols, int row, int col) {
  return row < rows && col < cols ? matrix[offset(row, col, cols)] : 0.0f;
}

__global__ void sgemm_tiled(const float* a, const float* b, float* c, int m, int n, int k,
                            float alpha, float beta) {
  __shared__ float a_tile[kTile][kTile];
  __shared__ float b_tile[kTile][kTile];

  // Blocks are numbered along x alone, row by row of tiles, because gridDim.y stops at 65535.
  const int tiles_across = ceil_div(n, kTile);
  const int block_row = blockIdx.x / tiles_across * kTile;
  const int block_col = blockIdx.x % tiles_across * kTile;

  const int row_in_tile = threadIdx.y;
  const int col_in_tile = threadIdx.x;
  const int row = block_row + row_in_tile;
  const int col = block_col + col_in_tile;

  // A thread outside C cannot leave early: the others need the elements that it fetches.
  float sum = 0.0f;
  for (int k_start = 0; k_start < k; k_start += kTile) {
    a_tile[row_in_tile][col_in_tile] = load_or_zero(a, m, k, row, k_start + col_in_tile);
    b_tile[row_in_tile][col_in_tile] = load_or_zero(b, k, n, k_start + row_in_tile, col);
    __syncthreads();  // Nobody reads the tiles until everybody has written.

    for (int i = 0; i < kTile; ++i) {
      sum += a_tile[row_in_tile][i] * b_tile[i][col_in_tile];
    }
    __syncthreads();  // Nobody overwrites the tiles until everybody has read.
  }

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
