// What the hints of gemm-wgmma lead to, or with FP8 those of gemm-fp8: a block for each tile, and
// stores straight from registers.

#include <cuda_bf16.h>
#include <cuda_fp8.h>

#include "hpc/hopper/aligned_rows.cuh"
#include "hpc/hopper/tma.cuh"
#include "hpc/hopper/wgmma.cuh"

namespace hpc {

#ifdef FP8
using Operand = __nv_fp8_e4m3;
constexpr int kCols = 128;
#else
using Operand = __nv_bfloat16;
constexpr int kCols = 256;
#endif
constexpr int kStages = 4;
constexpr int kDepth = 128 / sizeof(Operand);

struct Stage {
  alignas(1024) Operand a[128][kDepth];
  alignas(1024) Operand b[kCols][kDepth];
};

struct Shared {
  Stage stages[kStages];
  Mbarrier full[kStages], empty[kStages];
};

__global__ void __launch_bounds__(288)
    multiply(const __grid_constant__ CUtensorMap a_map, const __grid_constant__ CUtensorMap b_map,
             const float* a_scales, const float* b_scales, __nv_bfloat16* c, int m, int n, int k) {
  extern __shared__ __align__(1024) unsigned char memory[];
  auto& [stages, full, empty] = *reinterpret_cast<Shared*>(memory);
  if (threadIdx.x < kStages) {
    full[threadIdx.x].init(1);
    empty[threadIdx.x].init(8);
    fence_async_proxy();
  }
  __syncthreads();

  const int across = cuda_academy::ceil_div(n, kCols), steps = cuda_academy::ceil_div(k, kDepth);
  const int first_row = blockIdx.x / across * 128, first_col = blockIdx.x % across * kCols;
  const int warpgroup = threadIdx.x / 128;
  if (warpgroup == 2) {
    for (int i = 0; threadIdx.x == 256 && i < steps; ++i) {
      const int slot = i % kStages;
      empty[slot].wait(i / kStages - 1);
      full[slot].arrive_and_expect(sizeof(Stage));
      tma_load(stages[slot].a, a_map, {i * kDepth, first_row}, full[slot]);
      tma_load(stages[slot].b, b_map, {i * kDepth, first_col}, full[slot]);
    }
    return;
  }

  float sums[kCols / 2] = {};
  for (int i = 0; i < steps; ++i) {
    const Stage& stage = stages[i % kStages];
    full[i % kStages].wait(i / kStages);
    wgmma_fence();
#ifdef FP8
    float part[kCols / 2];
#pragma unroll
    for (int j = 0; j < kDepth; j += 32) {
      wgmma_e4m3(part, describe_operand(&stage.a[64 * warpgroup][j]),
                 describe_operand(&stage.b[0][j]), j > 0);
    }
    wgmma_commit();
    wgmma_wait<0>(part);
#pragma unroll
    for (int j = 0; j < kCols / 2; ++j) sums[j] += part[j];
#else
#pragma unroll
    for (int j = 0; j < kDepth; j += 16) {
      wgmma_bf16(sums, describe_operand(&stage.a[64 * warpgroup][j]),
                 describe_operand(&stage.b[0][j]), true);
    }
    wgmma_commit();
    wgmma_wait<0>(sums);
#endif
    if (threadIdx.x % 32 == 0) empty[i % kStages].arrive();
  }

#pragma unroll
  for (int j = 0; j < kCols / 2; ++j) {
    const int row = first_row + 64 * warpgroup + sum_row(j), col = first_col + sum_col(j);
    if (row < m && col < n) {
#ifdef FP8
      sums[j] *= __ldg(&a_scales[row]) * __ldg(&b_scales[col]);
#endif
      c[static_cast<size_t>(row) * n + col] = __float2bfloat16(sums[j]);
    }
  }
}

void gemm_fp8(const Operand* a, const Operand* b, const float* a_scales, const float* b_scales,
              __nv_bfloat16* c, int m, int n, int k, cudaStream_t stream) {
  const AlignedRows left(a, m, k, stream), right(b, n, k, stream);
  const int blocks = cuda_academy::ceil_div(m, 128) * cuda_academy::ceil_div(n, kCols);
  CUDA_CHECK(
      cudaFuncSetAttribute(multiply, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Shared)));
  multiply<<<blocks, 288, sizeof(Shared), stream>>>(
      left.swizzled_map(128), right.swizzled_map(kCols), a_scales, b_scales, c, m, n, k);
}

void gemm_bf16(const Operand* a, const Operand* b, __nv_bfloat16* c, int m, int n, int k,
               cudaStream_t stream) {
  gemm_fp8(a, b, nullptr, nullptr, c, m, n, k, stream);
}

}  // namespace hpc
