// C = alpha * A * B + beta * C with ldmatrix and mma.sync: A and B in fp16, the sums in fp32.
//
//   global memory --cp.async--> a ring of swizzled tiles --ldmatrix--> registers --mma--> sums
//
// Each arrow runs ahead of the next: the copies by kStages - 1 steps, ldmatrix by 16 along k.

#include <cuda_fp16.h>

#include <cstdint>

#include "cuda_academy/cuda_academy.hpp"
#include "tensorcraft/ptx/fragments.hpp"
#include "tensorcraft/ptx/swizzled_tile.hpp"

namespace hpc {

using namespace tensorcraft::ptx;
using cuda_academy::ceil_div;

constexpr int kWarpSize = 32;
constexpr int kBandTiles = 8;  // See the order of the blocks, below.

// A block computes kRows x kCols elements of C, and walks along k in steps of kDepth. Each of its
// warps computes kWarpRows x kWarpCols of them.
template <int Rows, int Cols, int Depth, int WarpRows, int WarpCols, int Stages>
struct Tiling {
  static constexpr int kRows = Rows, kCols = Cols, kDepth = Depth, kStages = Stages;
  static constexpr int kWarpRows = WarpRows, kWarpCols = WarpCols;
  static constexpr int kWarpsAcross = kCols / kWarpCols;
  static constexpr int kThreads = kRows / kWarpRows * kWarpsAcross * kWarpSize;
  static_assert(kRows % kWarpRows == 0 && kCols % kWarpCols == 0 && kDepth % (2 * kMmaDepth) == 0);

  struct Stage {
    SwizzledTile<kRows, kDepth> a;
    SwizzledTile<kDepth, kCols> b;
  };

  // A warp's operands for kMmaDepth along k. A square of B feeds two mma, side by side.
  struct Parts {
    unsigned a[kWarpRows / kSquare][4];
    unsigned b[kWarpCols / kSquare][4];
  };

  static int tiles(int m, int n) { return ceil_div(m, kRows) * ceil_div(n, kCols); }
};

// Both fit the 99 KB of shared memory that the smallest cards with cp.async give a block.
using Large = Tiling<128, 256, 32, 64, 64, 4>;
using Small = Tiling<64, 64, 64, 32, 32, 6>;

// A matrix whose rows are `stride` halves apart: a multiple of kChunk, with zeros as the padding.
struct Operand {
  const half* data;
  int stride;
};

// Two neighbours in a row of C become alpha * sums + beta * C.
__device__ void update_pair(float* c, int m, int n, int row, int col, const float* sums,
                            float alpha, float beta) {
  if (row >= m || col >= n) return;
  float* out = &c[static_cast<size_t>(row) * n + col];
  if (n % 2 == 0) {
    const float2 old = beta == 0.0f ? float2{} : *reinterpret_cast<float2*>(out);
    *reinterpret_cast<float2*>(out) =
        make_float2(alpha * sums[0] + beta * old.x, alpha * sums[1] + beta * old.y);
    return;
  }
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    if (col + i < n) out[i] = alpha * sums[i] + (beta == 0.0f ? 0.0f : beta * out[i]);
  }
}

template <typename T>
__global__ void __launch_bounds__(T::kThreads)
    gemm_mma(Operand a, Operand b, float* c, int m, int n, int k, float alpha, float beta) {
  extern __shared__ __align__(128) unsigned char shared[];
  auto* stages = reinterpret_cast<typename T::Stage*>(shared);

  // Blocks go down a band of kBandTiles tiles before they go across. Those that run together then
  // cover a squarish patch of C, and find most of their A and B in the L2 cache.
  const int tiles_per_band = kBandTiles * ceil_div(n, T::kCols);
  const int band_top = blockIdx.x / tiles_per_band * kBandTiles;
  const int band_height = min(kBandTiles, ceil_div(m, T::kRows) - band_top);
  const int block_row = (band_top + blockIdx.x % tiles_per_band % band_height) * T::kRows;
  const int block_col = blockIdx.x % tiles_per_band / band_height * T::kCols;

  const int warp = threadIdx.x / kWarpSize;
  const int lane = threadIdx.x % kWarpSize;
  const int warp_row = warp / T::kWarpsAcross * T::kWarpRows;
  const int warp_col = warp % T::kWarpsAcross * T::kWarpCols;

  // Steps past the end of k copy zeros and read nothing, so the loop needs no branch.
  const half* a_corner = a.data + static_cast<size_t>(block_row) * a.stride;
  const half* b_corner = b.data + block_col;
  int copied = 0;
  const auto start_next_copy = [&](typename T::Stage& stage) {
    stage.a.template start_copy<T::kThreads>(a_corner, a.stride, m - block_row, a.stride - copied);
    stage.b.template start_copy<T::kThreads>(b_corner, b.stride, k - copied, b.stride - block_col);
    commit_copies();
    a_corner += T::kDepth;
    b_corner += static_cast<size_t>(T::kDepth) * b.stride;
    copied += T::kDepth;
  };

  // Lanes 0 to 15 point down the left half of a square, and lanes 16 to 31 down the right half.
  const int lane_row = lane % kSquare;
  const int lane_col = lane / kSquare * kChunk;
  const auto read_parts = [&](typename T::Parts& parts, typename T::Stage& stage, int depth) {
#pragma unroll
    for (int i = 0; i < T::kWarpRows / kSquare; ++i) {
      load_matrices(parts.a[i], stage.a.chunk(warp_row + i * kSquare + lane_row, depth + lane_col));
    }
#pragma unroll
    for (int j = 0; j < T::kWarpCols / kSquare; ++j) {
      load_matrices_transposed(parts.b[j],
                               stage.b.chunk(depth + lane_row, warp_col + j * kSquare + lane_col));
    }
  };

  float sums[T::kWarpRows / kMmaRows][T::kWarpCols / kMmaCols][4] = {};
  const auto multiply = [&](const typename T::Parts& parts) {
#pragma unroll
    for (int i = 0; i < T::kWarpRows / kSquare; ++i) {
#pragma unroll
      for (int j = 0; j < T::kWarpCols / kSquare; ++j) {
        mma(sums[i][2 * j], parts.a[i], parts.b[j][0], parts.b[j][1]);
        mma(sums[i][2 * j + 1], parts.a[i], parts.b[j][2], parts.b[j][3]);
      }
    }
  };

#pragma unroll
  for (int stage = 0; stage < T::kStages - 1; ++stage) start_next_copy(stages[stage]);
  wait_for_copies<T::kStages - 2>();
  __syncthreads();

  constexpr int kPartsPerStep = T::kDepth / kMmaDepth;
  typename T::Parts parts[2];
  read_parts(parts[0], stages[0], 0);
  int current = 0;
  int spare = T::kStages - 1;
  for (int steps = ceil_div(k, T::kDepth); steps > 0; --steps) {
#pragma unroll
    for (int i = 0; i < kPartsPerStep; ++i) {
      if (i == kPartsPerStep - 1) {
        // The last parts of this stage are in registers already, so it can be given up.
        wait_for_copies<T::kStages - 2>();
        __syncthreads();
        spare = current;
        current = current == T::kStages - 1 ? 0 : current + 1;
      }
      read_parts(parts[(i + 1) % 2], stages[current], (i + 1) % kPartsPerStep * kMmaDepth);
      if (i == 0) start_next_copy(stages[spare]);
      multiply(parts[i % 2]);
    }
  }
  wait_for_copies<0>();

#pragma unroll
  for (int i = 0; i < T::kWarpRows / kMmaRows; ++i) {
#pragma unroll
    for (int j = 0; j < T::kWarpCols / kMmaCols; ++j) {
      const int row = block_row + warp_row + i * kMmaRows + lane / 4;
      const int col = block_col + warp_col + j * kMmaCols + lane % 4 * 2;
      update_pair(c, m, n, row, col, &sums[i][j][0], alpha, beta);
      update_pair(c, m, n, row + 8, col, &sums[i][j][2], alpha, beta);
    }
  }
}

// A block copies a row.
__global__ void pad_rows(const half* matrix, int cols, half* padded, int stride) {
  matrix += static_cast<size_t>(blockIdx.x) * cols;
  padded += static_cast<size_t>(blockIdx.x) * stride;
#pragma unroll 4
  for (int col = threadIdx.x; col < stride; col += blockDim.x) {
    padded[col] = col < cols ? matrix[col] : half{};
  }
}

// cp.async needs aligned rows. Where a matrix has none, one pass to make a padded copy costs far
// less than reading it two bytes at a time in every block that needs it.
class AlignedRows {
 public:
  AlignedRows(const half* matrix, int rows, int cols, int device, cudaStream_t stream)
      : operand_{matrix, ceil_div(cols, kChunk) * kChunk}, stream_(stream) {
    if (operand_.stride == cols) return;
    // By default the pool hands its memory back at every synchronisation, and must map it again.
    cudaMemPool_t pool;
    std::uint64_t keep = UINT64_MAX;
    CUDA_CHECK(cudaDeviceGetDefaultMemPool(&pool, device));
    CUDA_CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep));
    CUDA_CHECK(cudaMallocAsync(&copy_, sizeof(half) * rows * operand_.stride, stream));
    pad_rows<<<rows, 256, 0, stream>>>(matrix, cols, copy_, operand_.stride);
    operand_.data = copy_;
  }
  ~AlignedRows() {
    if (copy_) cudaFreeAsync(copy_, stream_);
  }
  AlignedRows(const AlignedRows&) = delete;
  AlignedRows& operator=(const AlignedRows&) = delete;

  Operand operand() const { return operand_; }

 private:
  Operand operand_;
  cudaStream_t stream_;
  half* copy_ = nullptr;
};

template <typename T>
void launch(Operand a, Operand b, float* c, int m, int n, int k, float alpha, float beta,
            cudaStream_t stream) {
  constexpr int kBytes = T::kStages * sizeof(typename T::Stage);
  CUDA_CHECK(
      cudaFuncSetAttribute(gemm_mma<T>, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes));
  gemm_mma<T><<<T::tiles(m, n), T::kThreads, kBytes, stream>>>(a, b, c, m, n, k, alpha, beta);
  CUDA_CHECK(cudaGetLastError());
}

void hgemm(const half* a, const half* b, float* c, int m, int n, int k, float alpha, float beta,
           cudaStream_t stream) {
  int device, multiprocessors;
  CUDA_CHECK(cudaGetDevice(&device));
  CUDA_CHECK(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device));
  const AlignedRows a_rows(a, m, k, device, stream);
  const AlignedRows b_rows(b, k, n, device, stream);
  // Large tiles reuse more, but only pay if they keep at least half of the card busy.
  const auto chosen = 2 * Large::tiles(m, n) >= multiprocessors ? launch<Large> : launch<Small>;
  chosen(a_rows.operand(), b_rows.operand(), c, m, n, k, alpha, beta, stream);
}

}  // namespace hpc
