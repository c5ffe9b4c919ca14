// sgemm-naive: compute C = alpha * A * B + beta * C, with one thread per element of C.
//
//   A is m x k, B is k x n, C is m x n: row-major floats in device memory. Every size is at
//   least 1, and need not be a multiple of anything. C holds numbers on entry. Launch on `stream`.
//
// Graded: the right answer at every size, with no memory fault and no race.

#include "cuda_academy/cuda_academy.hpp"

namespace sgemm {

using cuda_academy::ceil_div;

constexpr int kTile = 32;  // A block computes kTile x kTile elements of C.

__global__ void sgemm_naive(const float* a, const float* b, float* c, int m, int n, int k,
                            float alpha, float beta) {
  const int tiles_across = ceil_div(n, kTile);
  const int block_row = blockIdx.x / tiles_across * kTile;
  const int block_col = blockIdx.x % tiles_across * kTile;
  const int row = block_row + threadIdx.x;
  const int col = block_col + threadIdx.y;
  if (row >= m || col >= n) return;

  // TODO: Take the dot product of this row of A and this column of B.

  // TODO: Update this element of C, using alpha and beta.
}

void launch(const float* a, const float* b, float* c, int m, int n, int k, float alpha, float beta,
            cudaStream_t stream) {
  const dim3 block(kTile, kTile);
  // One block per tile of C, numbered along x alone, because gridDim.y stops at 65535.
  const int blocks = ceil_div(m, kTile) * ceil_div(n, kTile);
  sgemm_naive<<<blocks, block, 0, stream>>>(a, b, c, m, n, k, alpha, beta);
  CUDA_CHECK(cudaGetLastError());
}

}  // namespace sgemm
