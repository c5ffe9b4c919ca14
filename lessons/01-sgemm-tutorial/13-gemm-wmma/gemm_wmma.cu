// gemm-wmma: compute C = alpha * A * B + beta * C on tensor cores, with the fragments of
// nvcuda::wmma and the sums in fp32.
//
// Fragment loads and stores check no bounds. They need an address that is a multiple of 32 bytes,
// and rows that are a multiple of 16 bytes apart. Tensor cores are hard to keep fed: the speed
// check needs shared tiles and 16-byte loads, as in the earlier lessons.
//
//   A is m x k halves, B is k x n halves, C is m x n floats, all row-major. Every size is at
//   least 1, and need not be a multiple of anything. C holds numbers on entry. Launch on `stream`.
//
// Graded: the right answer at every size, with no memory fault and no race. On a GPU, at least 0.3
// times the reference solution's speed. At m = n = 256, k = 128:
//
//   share of FLOPs on tensor cores                            at least 0.9
//   global-memory bytes per FLOP                              at most 0.35

#include <cuda_fp16.h>
#include <mma.h>

#include "cuda_academy/cuda_academy.hpp"

namespace sgemm {

__global__ void gemm_wmma(const half* a, const half* b, float* c, int m, int n, int k, float alpha,
                          float beta) {
  // TODO
}

void launch(const half* a, const half* b, float* c, int m, int n, int k, float alpha, float beta,
            cudaStream_t stream) {
  // TODO: Choose the grid and the block.
  gemm_wmma<<<1, 1, 0, stream>>>(a, b, c, m, n, k, alpha, beta);
  CUDA_CHECK(cudaGetLastError());
}

}  // namespace sgemm
