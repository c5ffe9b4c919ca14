// TILE x TILE x 16 tiles staged with guards, one fragment to a warp, and B's tile column-major.
// Only k is padded with zeros: rows and columns outside C multiply leftovers, which nobody stores.

#include <cuda_fp16.h>
#include <mma.h>

namespace sgemm {

using namespace nvcuda::wmma;

__global__ void multiply(const half* A, const half* B, float* C, int M, int N, int K, float alpha,
                         float beta) {
  __shared__ __align__(32) half As[TILE][16], Bs[TILE][16];
  __shared__ __align__(32) float Cs[TILE][TILE];
  int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
  int wy = threadIdx.x / 32 / (TILE / 16) * 16, wx = threadIdx.x / 32 % (TILE / 16) * 16;
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  fragment<matrix_b, 16, 16, 16, half, col_major> b;
  fragment<accumulator, 16, 16, 16, float> acc;
  fill_fragment(acc, 0.0f);
  for (int base = 0; base < K; base += 16) {
    for (int e = threadIdx.x; e < TILE * 16; e += blockDim.x) {
      int i = e / 16, p = base + e % 16;
      if (top + i < M) As[i][e % 16] = p < K ? A[(top + i) * K + p] : __float2half(0);
      if (left + i < N) Bs[i][e % 16] = p < K ? B[p * N + left + i] : __float2half(0);
    }
    __syncthreads();
    load_matrix_sync(a, As[wy], 16);
    load_matrix_sync(b, Bs[wx], 16);
    mma_sync(acc, a, b, acc);
    __syncthreads();
  }
  store_matrix_sync(&Cs[wy][wx], acc, TILE, mem_row_major);
  __syncthreads();
  for (int e = threadIdx.x; e < TILE * TILE; e += blockDim.x) {
    int y = top + e / TILE, x = left + e % TILE;
    if (y < M && x < N) C[y * N + x] = alpha * Cs[e / TILE][e % TILE] + beta * C[y * N + x];
  }
}

void launch(const half* A, const half* B, float* C, int M, int N, int K, float alpha, float beta,
            cudaStream_t stream) {
  dim3 grid((N + TILE - 1) / TILE, (M + TILE - 1) / TILE);
  multiply<<<grid, TILE * TILE / 8, 0, stream>>>(A, B, C, M, N, K, alpha, beta);
}

}  // namespace sgemm
