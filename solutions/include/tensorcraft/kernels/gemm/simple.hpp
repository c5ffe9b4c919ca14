/// The two plain GEMM kernels, with one thread for each element of C.
#pragma once

#include "tensorcraft/kernels/gemm/operands.hpp"

namespace tensorcraft::kernels::detail::matmul {

// A warp takes one row of the tile.
constexpr int kSimpleTile = kWarpSize;
using SimpleShape = TileShape<kSimpleTile, kSimpleTile, 1, kSimpleTile>;

template <typename T, typename Epilogue>
__global__ void __launch_bounds__(SimpleShape::kThreads)
    naive_gemm(Operands<T> in, Matrix<T> c, Epilogue epilogue) {
  const int row = SimpleShape::first_row(in.n) + threadIdx.x / kSimpleTile;
  const int col = SimpleShape::first_col(in.n) + threadIdx.x % kSimpleTile;
  if (!c.contains(row, col)) return;
  float sum = 0.0f;
  for (int i = 0; i < in.k; ++i) {
    sum += to_float(*in.a().address(row, i)) * to_float(*in.b().address(i, col));
  }
  *c.address(row, col) = from_float<T>(epilogue(sum, row, col));
}

template <typename T, typename Epilogue>
__global__ void __launch_bounds__(SimpleShape::kThreads)
    tiled_gemm(Operands<T> in, Matrix<T> c, Epilogue epilogue) {
  __shared__ float a_tile[kSimpleTile][kSimpleTile];
  __shared__ float b_tile[kSimpleTile][kSimpleTile];
  const int y = threadIdx.x / kSimpleTile;
  const int x = threadIdx.x % kSimpleTile;
  const int row = SimpleShape::first_row(in.n) + y;
  const int col = SimpleShape::first_col(in.n) + x;

  float sum = 0.0f;
  for (int k_start = 0; k_start < in.k; k_start += kSimpleTile) {
    a_tile[y][x] = to_float(in.a().at_or_zero(row, k_start + x));
    b_tile[y][x] = to_float(in.b().at_or_zero(k_start + y, col));
    __syncthreads();
    for (int i = 0; i < kSimpleTile; ++i) sum += a_tile[y][i] * b_tile[i][x];
    __syncthreads();
  }
  if (c.contains(row, col)) *c.address(row, col) = from_float<T>(epilogue(sum, row, col));
}

template <typename T, typename Epilogue>
void launch_simple(void (*kernel)(Operands<T>, Matrix<T>, Epilogue), const Operands<T>& in,
                   T* result, Epilogue epilogue, cudaStream_t stream) {
  if (!in.check_gemm(result)) return;
  kernel<<<SimpleShape::blocks(in.m, in.n), SimpleShape::kThreads, 0, stream>>>(
      in, Matrix<T>{result, in.m, in.n}, epilogue);
  TC_CUDA_CHECK_LAST();
}

}  // namespace tensorcraft::kernels::detail::matmul
