/// GEMM's main loop on tensor cores: `ldmatrix` and `mma.sync`, fed by asynchronous copies.
#pragma once

#include <cuda_pipeline_primitives.h>

#include <type_traits>

#include "tensorcraft/kernels/gemm/operands.hpp"

namespace tensorcraft::kernels::detail::matmul {

// For device code only. It asks what the code was compiled for, since a newer card runs it as is.
template <typename T>
__device__ constexpr bool has_tensor_cores() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
  return std::is_same_v<T, __half>;
#else
  return true;
#endif
}

// Four matrices of 8 rows of 16 bytes. Lane i points at row i % 8 of matrix i / 8.
template <bool kTranspose>
__device__ __forceinline__ void load_matrices(unsigned (&parts)[4], const void* row) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(row));
  if constexpr (kTranspose) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])
                 : "r"(address)
                 : "memory");
  }
}

// Left to themselves, tensor cores would truncate a float, and every product would be too small.
__device__ __forceinline__ void round_to_tf32(unsigned (&parts)[4]) {
#pragma unroll
  for (unsigned& part : parts) {
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(part) : "f"(__uint_as_float(part)));
  }
}

// A 16 x 8 fragment of sums, over 32 bytes of k. A lane holds two sums in each of two rows.
template <typename T>
__device__ __forceinline__ void multiply_add(float (&upper)[2], float (&lower)[2],
                                             const unsigned (&a)[4], unsigned b0, unsigned b1) {
#define TC_MMA(shape, type)                                                      \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type           \
               ".f32 "                                                           \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])  \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<T, float>) {
    TC_MMA("m16n8k8", "tf32");
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    TC_MMA("m16n8k16", "bf16");
  } else {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      asm volatile(
          "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
          "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
          : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
          : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(i == 0 ? b0 : b1));
    }
#else
    TC_MMA("m16n8k16", "f16");
#endif
  }
#undef TC_MMA
}

// A tile in shared memory. ldmatrix reads the same 16-byte chunk of eight rows, so each row keeps
// its chunks in another order, which puts those eight in different banks.
template <typename T, int kRows, int kCols>
struct alignas(16) SwizzledTile {
  static constexpr unsigned kChunk = 16 / sizeof(T);
  static constexpr unsigned kChunks = kCols / kChunk;
  static_assert(kChunks == 4 || kChunks % 8 == 0);

  __device__ T* at(unsigned row, unsigned col) {
    const unsigned twist = kChunks == 4 ? row / 2 % 4 : row % 8;
    return &values[row * kCols + (col ^ twist * kChunk)];
  }

  template <int kThreads>
  __device__ __forceinline__ void start_copy(const Matrix<const T>& matrix, int first_row,
                                             int first_col) {
    if (!matrix.template has_vectors<kChunk>()) {
#pragma unroll 4
      for (unsigned i = threadIdx.x; i < kRows * kCols; i += kThreads) {
        const int row = i / kCols, col = i % kCols;
        *at(row, col) = matrix.at_or_zero(first_row + row, first_col + col);
      }
      return;
    }
    static_assert(kThreads % kChunks == 0 && kRows * kChunks % kThreads == 0);
    const int col = threadIdx.x % kChunks * kChunk;
#pragma unroll
    for (int pass_row = 0; pass_row < kRows; pass_row += kThreads / kChunks) {
      const int row = pass_row + threadIdx.x / kChunks;
      if (matrix.contains(first_row + row, first_col + col)) {
        __pipeline_memcpy_async(at(row, col), matrix.address(first_row + row, first_col + col), 16);
      } else {
        *reinterpret_cast<uint4*>(at(row, col)) = {};
      }
    }
  }

  T values[kRows * kCols];
};

// Used in the same way as FmaTile.
template <typename Shape>
struct MmaTile {
  static constexpr int kRunLength = 2;
  static constexpr int kRunsAcross = Shape::kWarpCols / 8;
  static constexpr int kRuns = Shape::kWarpRows / 8 * kRunsAcross;

  __device__ static int row(int run) {
    return Shape::warp_row() + run / kRunsAcross * 8 + threadIdx.x % kWarpSize / 4;
  }
  __device__ static int col(int run) {
    return Shape::warp_col() + run % kRunsAcross * 8 + threadIdx.x % 4 * kRunLength;
  }

  template <typename T, bool kTransposedB>
  __device__ __forceinline__ void multiply(const Operands<T, kTransposedB>& in, int first_row,
                                           int first_col) {
    // Small tiles can afford longer steps. The ring is as long as static shared memory allows.
    constexpr int kDepth = (Shape::kRows >= 128 ? 64 : 128) / sizeof(T);
    using A = SwizzledTile<T, Shape::kRows, kDepth>;
    using B = std::conditional_t<kTransposedB, SwizzledTile<T, Shape::kCols, kDepth>,
                                 SwizzledTile<T, kDepth, Shape::kCols>>;
    constexpr int kStages = 48 * 1024 / (sizeof(A) + sizeof(B));
    __shared__ A a_tiles[kStages];
    __shared__ B b_tiles[kStages];

    // The first kStages - 1 turns only fill the ring.
    const int steps = ceil_div(in.k, kDepth);
    for (int ahead = 0, stage = 0; ahead < steps + kStages - 1; ++ahead) {
      // The barrier extends the wait to everybody's copies, and frees the stage just multiplied.
      __pipeline_wait_prior(kStages - 2);
      __syncthreads();
      if (ahead < steps) {
        const int k_start = ahead * kDepth;
        a_tiles[stage].template start_copy<Shape::kThreads>(in.a(), first_row, k_start);
        b_tiles[stage].template start_copy<Shape::kThreads>(
            in.b(), kTransposedB ? first_col : k_start, kTransposedB ? k_start : first_col);
      }
      __pipeline_commit();  // Also when empty, since the wait counts commits.

      stage = stage + 1 == kStages ? 0 : stage + 1;
      if (ahead >= kStages - 1 && first_row + Shape::warp_row() < in.m) {
#pragma unroll
        for (int i = 0; i < kDepth; i += 2 * A::kChunk) {
          add_products<T, kTransposedB>(a_tiles[stage], b_tiles[stage], i);
        }
      }
    }
  }

  float sums[kRuns][kRunLength] = {};

 private:
  // The warp's products over the two chunks of k that start at `depth`.
  template <typename T, bool kTransposedB, typename A, typename B>
  __device__ __forceinline__ void add_products(A& a_tile, B& b_tile, int depth) {
    constexpr bool kTf32 = std::is_same_v<T, float>;
    constexpr int kFragmentsDown = Shape::kWarpRows / 16;
    const unsigned lane = threadIdx.x % kWarpSize;

    unsigned a[kFragmentsDown][4];
#pragma unroll
    for (int i = 0; i < kFragmentsDown; ++i) {
      load_matrices<false>(
          a[i], a_tile.at(Shape::warp_row() + 16 * i + lane % 16, depth + lane / 16 * A::kChunk));
      if constexpr (kTf32) round_to_tf32(a[i]);
    }
#pragma unroll
    for (int j = 0; j < kRunsAcross; j += 2) {
      const int first = Shape::warp_col() + 8 * j;
      unsigned b[4];  // Two fragments, side by side.
      if constexpr (kTransposedB) {
        load_matrices<false>(
            b, b_tile.at(first + lane / 16 * 8 + lane % 8, depth + lane / 8 % 2 * B::kChunk));
      } else if constexpr (kTf32) {
        // ldmatrix can transpose only 16-bit elements.
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          b[i] = __float_as_uint(
              *b_tile.at(depth + i % 2 * 4 + lane % 4, first + i / 2 * 8 + lane / 4));
        }
      } else {
        load_matrices<true>(b, b_tile.at(depth + lane % 16, first + lane / 16 * 8));
      }
      if constexpr (kTf32) round_to_tf32(b);
#pragma unroll
      for (int i = 0; i < kFragmentsDown; ++i) {
        const int upper = 2 * i * kRunsAcross + j, lower = upper + kRunsAcross;
        multiply_add<T>(sums[upper], sums[lower], a[i], b[0], b[1]);
        multiply_add<T>(sums[upper + 1], sums[lower + 1], a[i], b[2], b[3]);
      }
    }
  }
};

}  // namespace tensorcraft::kernels::detail::matmul
