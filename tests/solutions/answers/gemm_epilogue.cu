// The stub, completed as its hints say.

#include "tensorcraft/core/activations.hpp"
#include "tensorcraft/kernels/gemm/fma_tile.hpp"

namespace tensorcraft::kernels {

using detail::matmul::Matrix;    // Has contains(row, col) and address(row, col).
using detail::matmul::Operands;  // A, B and the sizes m, n and k.
using Shape = detail::matmul::LargeShape;
using Tile = detail::matmul::FmaTile<Shape>;  // Module 01's main loop, ready-made.

template <typename T, typename Epilogue>
__global__ void __launch_bounds__(Shape::kThreads, 2)
    fused_gemm(Operands<T> in, Matrix<T> c, Epilogue epilogue) {
  const int first_row = Shape::first_row(in.n);
  const int first_col = Shape::first_col(in.n);
  Tile tile;
  tile.multiply(in, first_row, first_col);

#pragma unroll
  for (int run = 0; run < Tile::kRuns; ++run) {
#pragma unroll
    for (int i = 0; i < Tile::kRunLength; ++i) {
      const int row = first_row + tile.row(run), col = first_col + tile.col(run) + i;
      if (c.contains(row, col)) *c.address(row, col) = epilogue(tile.sums[run][i], row, col);
    }
  }
}

template <typename T, typename Epilogue>
void launch_gemm_fused(const T* A, const T* B, T* C, int M, int N, int K, Epilogue epilogue,
                       cudaStream_t stream = 0) {
  fused_gemm<<<Shape::blocks(M, N), Shape::kThreads, 0, stream>>>(Operands<T>{A, B, M, N, K},
                                                                  Matrix<T>{C, M, N}, epilogue);
  TC_CUDA_CHECK_LAST();
}

struct BiasGeLU {
  const float* bias;
  __device__ float operator()(float sum, int, int col) const { return GeLU{}(sum + bias[col]); }
};

template <typename T>
void gemm_bias_gelu(const T* A, const T* B, const T* bias, T* C, int M, int N, int K,
                    cudaStream_t stream = 0) {
  launch_gemm_fused(A, B, C, M, N, K, BiasGeLU{bias}, stream);
}

}  // namespace tensorcraft::kernels
