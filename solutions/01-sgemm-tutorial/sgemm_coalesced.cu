// C = alpha * A * B + beta * C, with the threads of a warp side by side in one row of C.
//
// A warp is 32 threads with consecutive threadIdx.x. They load together, and memory answers in
// sectors of 32 bytes. One step of the loop costs a warp:
//
//                            from A                     from B
//   threadIdx.x is the row   32 rows:    32 sectors     one float:      1 sector
//   threadIdx.x is the col   one float:   1 sector      32 neighbours:  4 sectors

#include "cuda_academy/cuda_academy.hpp"

namespace sgemm {

using cuda_academy::ceil_div;

constexpr int kTile = 32;  // A block computes kTile x kTile elements of C.

// size_t, because row * cols can be too large for an int even when both factors fit.
__device__ size_t offset(int row, int col, int cols) {
  return static_cast<size_t>(row) * cols + col;
}

__global__ void sgemm_coalesced(const float* a, const float* b, float* c, int m, int n, int k,
                                float alpha, float beta) {
  // Blocks are numbered along x alone, row by row of tiles, because gridDim.y stops at 65535.
  const int tiles_across = ceil_div(n, kTile);
  const int block_row = blockIdx.x / tiles_across * kTile;
  const int block_col = blockIdx.x % tiles_across * kTile;

  // threadIdx.x changes fastest within a warp, so it takes the index that is contiguous in memory.
  const int row = block_row + threadIdx.y;
  const int col = block_col + threadIdx.x;
  if (row >= m || col >= n) return;

  float sum = 0.0f;
  for (int i = 0; i < k; ++i) {
    sum += a[offset(row, i, k)] * b[offset(i, col, n)];
  }
  float& out = c[offset(row, col, n)];
  out = alpha * sum + beta * out;
}

void launch(const float* a, const float* b, float* c, int m, int n, int k, float alpha, float beta,
            cudaStream_t stream) {
  const dim3 block(kTile, kTile);
  const int blocks = ceil_div(m, kTile) * ceil_div(n, kTile);
  sgemm_coalesced<<<blocks, block, 0, stream>>>(a, b, c, m, n, k, alpha, beta);
  CUDA_CHECK(cudaGetLastError());
}

}  // namespace sgemm
