// sgemm-vectorized: compute C = alpha * A * B + beta * C, loading A and B 16 bytes at a time. Start
// from your answer to sgemm-register-tiles.
//
// A float4 needs an address that is a multiple of 16. Each matrix starts on one, but its other rows
// may not, and those sizes must still be right.
//
//   A is m x k, B is k x n, C is m x n: row-major floats in device memory. Every size is at
//   least 1, and need not be a multiple of anything. C holds numbers on entry. Launch on `stream`.
//
// Graded: the right answer at every size, with no memory fault and no race. On a GPU, at least 0.6
// times the reference solution's speed. At m = n = 256, k = 128:
//
//   share of A, and of B, loaded 16 bytes at a time           at least 0.9
//   global-memory bytes per FLOP                              at most 0.35
//   shared-memory bytes loaded per FLOP                       at most 1.3
//   bytes of local-memory traffic                             none

#include "cuda_academy/cuda_academy.hpp"

namespace sgemm {

__global__ void sgemm_vectorized(const float* a, const float* b, float* c, int m, int n, int k,
                                 float alpha, float beta) {
  // TODO
}

void launch(const float* a, const float* b, float* c, int m, int n, int k, float alpha, float beta,
            cudaStream_t stream) {
  // TODO: Choose the grid and the block.
  sgemm_vectorized<<<1, 1, 0, stream>>>(a, b, c, m, n, k, alpha, beta);
  CUDA_CHECK(cudaGetLastError());
}

}  // namespace sgemm
