// The tensor cores' own instructions, ldmatrix and mma.sync, from sm_80 on. All 32 lanes of a warp
// must make each call together.
//
// Everything is built from 8 x 8 matrices. Lane L holds two neighbours of each: those in row L / 4,
// columns 2 * (L % 4) and the next. Two halves share a register, the left one in its low bits.
#pragma once

#include <cuda_fp16.h>

#include "hpc/mma/async_copy.cuh"

namespace hpc {

// One instruction adds (kMmaRows x kMmaDepth) * (kMmaDepth x kMmaCols) to its sums.
constexpr int kMmaRows = 16;
constexpr int kMmaCols = 8;
constexpr int kMmaDepth = 16;

// Lanes 8 * i to 8 * i + 7 each point at one row of matrix i: 16 aligned bytes of shared memory.
// Every lane gets its two halves of matrix i in parts[i].
__device__ inline void load_matrices(unsigned (&parts)[4], const half* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])
               : "r"(shared_address(row))
               : "memory");
}

// The same, but each of the four matrices is transposed on the way.
__device__ inline void load_matrices_transposed(unsigned (&parts)[4], const half* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])
               : "r"(shared_address(row))
               : "memory");
}

// sums += A * B. Each [ ] is an 8 x 8 matrix, and those of B are held transposed:
//
//   [sums[0], sums[1]]      [a[0]] [a[2]]     [b_top]
//   [sums[2], sums[3]]  +=  [a[1]] [a[3]]  *  [b_bottom]
__device__ inline void mma(float (&sums)[4], const unsigned (&a)[4], unsigned b_top,
                           unsigned b_bottom) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_top), "r"(b_bottom));
}

// Two floats, rounded to halves, as one register of an operand.
__device__ inline unsigned pack_halves(float left, float right) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(right), "f"(left));
  return pair;
}

}  // namespace hpc
