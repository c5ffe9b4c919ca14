// C = A * transpose(B) in bf16, with one warp that only fetches and eight that only multiply.
//
//                      full[s]: the tiles have landed
//   producer --TMA--> [ stage 0 | stage 1 | stage 2 | stage 3 ] --wgmma--> consumers --TMA--> C
//                      empty[s]: the tiles have been read
//
// Both sides count the steps that they have taken along k, through all of the block's tiles of C.
// Step i uses stage i % kStages, in phase i / kStages of its barriers. Nothing else joins them, so
// the producer fetches for the next tile of C while the consumers are storing this one.

#include <cuda_bf16.h>

#include "cuda_academy/cuda_academy.hpp"
#include "hpc/hopper/aligned_rows.cuh"
#include "hpc/hopper/store_sums.cuh"
#include "hpc/hopper/tile_order.cuh"
#include "hpc/hopper/tma.cuh"
#include "hpc/hopper/wgmma.cuh"

namespace hpc {

using Bf16 = __nv_bfloat16;

constexpr int kWarpSize = 32;
constexpr int kConsumers = 2;  // Warpgroups, one above the other.
constexpr int kConsumerWarps = kConsumers * kWarpgroupSize / kWarpSize;
constexpr int kThreads = (kConsumerWarps + 1) * kWarpSize;

// A block computes kRows x kCols of C at a time, and walks along k in steps of kDepth.
constexpr int kRows = kConsumers * kWgmmaRows;
constexpr int kDepth = kSwizzleBytes / sizeof(Bf16);
constexpr int kWgmmaDepth = 16;
constexpr int kRingBytes = 192 * 1024;

template <int kCols>
struct Shared {
  struct Stage {
    alignas(1024) Bf16 a[kRows][kDepth];
    alignas(1024) Bf16 b[kCols][kDepth];
  };
  static constexpr int kStages = kRingBytes / sizeof(Stage);

  Stage stages[kStages];
  Slabs slabs[kConsumerWarps];
  Mbarrier full[kStages];
  Mbarrier empty[kStages];
};

struct Product {
  CUtensorMap a, b, c;
  int k;
  TileOrder tiles;
};

template <int kCols>
__device__ void produce(Shared<kCols>& shared, const Product& product) {
  constexpr int kStages = Shared<kCols>::kStages;
  unsigned step = 0;
  product.tiles.for_each([&](XY corner) {
    for (int k_start = 0; k_start < product.k; k_start += kDepth, ++step) {
      auto& stage = shared.stages[step % kStages];
      Mbarrier& full = shared.full[step % kStages];
      shared.empty[step % kStages].wait(step / kStages - 1);  // The previous lap has been read.
      full.arrive_and_expect(sizeof(stage));
      tma_load(stage.a, product.a, {k_start, corner.y}, full);
      tma_load(stage.b, product.b, {k_start, corner.x}, full);
    }
  });
}

// The wait leaves no gap, because the other warpgroup's batch has the tensor cores meanwhile.
template <int kCount, typename Stage>
__device__ void multiply_stage(float (&sums)[kCount], const Stage& stage, int first_row, bool add) {
  wgmma_fence();
#pragma unroll
  for (int i = 0; i < kDepth; i += kWgmmaDepth) {
    wgmma_bf16(sums, describe_operand(&stage.a[first_row][i]), describe_operand(&stage.b[0][i]),
               add || i > 0);
  }
  wgmma_commit();
  wgmma_wait<0>(sums);
}

template <int kCols>
__device__ void consume(Shared<kCols>& shared, const Product& product, int warp) {
  constexpr int kStages = Shared<kCols>::kStages;
  const int first_row = warp * kWarpSize / kWarpgroupSize * kWgmmaRows;
  unsigned step = 0;
  product.tiles.for_each([&](XY corner) {
    float sums[kCols / 2];  // The first wgmma replaces them, so they need no zeros.
    for (int k_start = 0; k_start < product.k; k_start += kDepth, ++step) {
      shared.full[step % kStages].wait(step / kStages);
      multiply_stage(sums, shared.stages[step % kStages], first_row, k_start > 0);
      // A warp knows only that its own part of the batch is done, so each reports for itself.
      if (threadIdx.x % kWarpSize == 0) shared.empty[step % kStages].arrive();
    }
    store_sums(product.c, {corner.x, corner.y + first_row}, sums, shared.slabs[warp]);
  });
  tma_wait_for_stores();  // The slabs must outlast them.
}

template <int kCols>
__global__ void __launch_bounds__(kThreads, 1) multiply(const __grid_constant__ Product product) {
  extern __shared__ __align__(1024) unsigned char memory[];
  auto& shared = *reinterpret_cast<Shared<kCols>*>(memory);

  if (threadIdx.x < Shared<kCols>::kStages) {
    shared.full[threadIdx.x].init(1);
    shared.empty[threadIdx.x].init(kConsumerWarps);
    fence_async_proxy();
  }
  __syncthreads();

  // The shuffle shows the compiler that all lanes agree, so it keeps descriptors once per warp.
  const int warp = __shfl_sync(0xFFFFFFFF, threadIdx.x / kWarpSize, 0);
  if (warp < kConsumerWarps) {
    consume(shared, product, warp);
  } else if (threadIdx.x % kWarpSize == 0) {
    produce(shared, product);
  }
}

template <int kCols>
void launch(const AlignedRows<const Bf16>& a, const AlignedRows<const Bf16>& b,
            const AlignedRows<Bf16>& c, cudaStream_t stream) {
  const Product product = {a.swizzled_map(kRows), b.swizzled_map(kCols), c.swizzled_map(kSlabRows),
                           a.size().x, TileOrder(c.size(), {kCols, kRows})};
  constexpr int kBytes = sizeof(Shared<kCols>);
  CUDA_CHECK(
      cudaFuncSetAttribute(multiply<kCols>, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes));
  multiply<kCols><<<product.tiles.blocks(), kThreads, kBytes, stream>>>(product);
  CUDA_CHECK(cudaGetLastError());
}

void gemm_bf16(const Bf16* a, const Bf16* b, Bf16* c, int m, int n, int k, cudaStream_t stream) {
  const AlignedRows aligned_a(a, m, k, stream);
  const AlignedRows aligned_b(b, n, k, stream);
  const AlignedRows aligned_c(c, m, n, stream);

  // Wide tiles fetch the least for each FLOP, but a small product has too few to go round.
  const auto fills_card = [&](int cols) {
    return 2 * TileOrder({n, m}, {cols, kRows}).count() > count_multiprocessors();
  };
  if (n > 128 && fills_card(256)) {
    launch<256>(aligned_a, aligned_b, aligned_c, stream);
  } else if (n > 64 && fills_card(128)) {
    launch<128>(aligned_a, aligned_b, aligned_c, stream);
  } else {
    launch<64>(aligned_a, aligned_b, aligned_c, stream);
  }
  aligned_c.write_back();
}

}  // namespace hpc
