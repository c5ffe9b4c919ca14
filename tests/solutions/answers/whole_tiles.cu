// An unguarded float4 kernel for sizes that whole BM x BN x BK tiles cover, and a plain one for
// the rest. Its threads compute TM x TN outputs, in patches of 4 x 4 spread over the block.
// With STAGES, B goes through a ring of that many buffers, copied by raw cp.async.

namespace sgemm {

#define FLOAT4(x) (*(float4*)&(x))
#ifndef STAGES
#define STAGES 1
#endif

constexpr int WIDE = BN / TN, TALL = BM / TM, THREADS = WIDE * TALL;

__global__ void any_size(const float* A, const float* B, float* C, int M, int N, int K, float alpha,
                         float beta) {
  int e = blockIdx.x * blockDim.x + threadIdx.x;
  if (e >= M * N) return;
  float total = 0;
  for (int p = 0; p < K; p++) total = fmaf(A[e / N * K + p], B[p * N + e % N], total);
  C[e] = alpha * total + beta * C[e];
}

__device__ void fetch_b(float (*tile)[BN], const float* B, int N, int K, int base) {
  for (int e = 4 * threadIdx.x; e < BK * BN && base < K; e += 4 * THREADS) {
    const float& from = B[(base + e / BN) * N + e % BN];
#if STAGES > 1
    unsigned to = __cvta_generic_to_shared(&tile[e / BN][e % BN]);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(&from) : "memory");
  }
  asm volatile("cp.async.commit_group;" ::: "memory");
#else
    FLOAT4(tile[e / BN][e % BN]) = FLOAT4(from);
  }
#endif
}

__global__ void whole(const float* A, const float* B, float* C, int M, int N, int K, float alpha,
                      float beta) {
  __shared__ __align__(16) float As[BK][BM], Bs[STAGES][BK][BN];
  int tx = threadIdx.x % WIDE, ty = threadIdx.x / WIDE;
  A += blockIdx.y * BM * K;
  B += blockIdx.x * BN;
  C += blockIdx.y * BM * N + blockIdx.x * BN;
  float acc[TM][TN] = {};
  for (int step = 0; step < STAGES - 1; step++) fetch_b(Bs[step], B, N, K, step * BK);
  for (int step = 0; step < K / BK; step++) {
    for (int e = 4 * threadIdx.x; e < BM * BK; e += 4 * THREADS) {
      float4 v = FLOAT4(A[e / BK * K + step * BK + e % BK]);
      for (int q = 0; q < 4; q++) As[e % BK + q][e / BK] = (&v.x)[q];
    }
    int ahead = step + STAGES - 1;
    fetch_b(Bs[ahead % STAGES], B, N, K, ahead * BK);
#if STAGES > 1
    asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 1) : "memory");
#endif
    __syncthreads();
    for (int p = 0; p < BK; p++) {
      __align__(16) float a[TM], b[TN];
      for (int i = 0; i < TM; i += 4) FLOAT4(a[i]) = FLOAT4(As[p][i * TALL + 4 * ty]);
      for (int j = 0; j < TN; j += 4)
        FLOAT4(b[j]) = FLOAT4(Bs[step % STAGES][p][j * WIDE + 4 * tx]);
      for (int i = 0; i < TM; i++) {
        for (int j = 0; j < TN; j++) acc[i][j] += a[i] * b[j];
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < TM; i++) {
    for (int j = 0; j < TN; j += 4) {
      float4& out = FLOAT4(C[(i / 4 * 4 * TALL + 4 * ty + i % 4) * N + j * WIDE + 4 * tx]);
      float4 v = out;
      for (int q = 0; q < 4; q++) (&v.x)[q] = alpha * acc[i][j + q] + beta * (&v.x)[q];
      out = v;
    }
  }
}

void launch(const float* A, const float* B, float* C, int M, int N, int K, float alpha, float beta,
            cudaStream_t stream) {
  if (M % BM == 0 && N % BN == 0 && K % BK == 0) {
    whole<<<dim3(N / BN, M / BM), THREADS, 0, stream>>>(A, B, C, M, N, K, alpha, beta);
  } else {
    any_size<<<(M * N + 255) / 256, 256, 0, stream>>>(A, B, C, M, N, K, alpha, beta);
  }
}

}  // namespace sgemm
