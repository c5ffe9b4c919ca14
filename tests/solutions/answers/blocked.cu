// BM x BN x BK block tiles and TM x TN thread tiles on a 2-D block, with no unrolling pragmas.
// A thread's outputs are a block's width apart. The tiles may need more than 48 KB.

namespace sgemm {

constexpr int WIDE = BN / TN, TALL = BM / TM;

struct Tiles {
  float a[BM][BK + 1];
  float b[BK][BN];
};

__global__ void __launch_bounds__(WIDE* TALL)
    multiply(const float* A, const float* B, float* C, int M, int N, int K, float alpha,
             float beta) {
  extern __shared__ Tiles tiles[];
  int tx = threadIdx.x, ty = threadIdx.y;
  int top = blockIdx.y * BM, left = blockIdx.x * BN;
  float acc[TM * TN] = {0};
  for (int base = 0; base < K; base += BK) {
    __syncthreads();
    for (int e = ty * WIDE + tx; e < BM * BK; e += WIDE * TALL) {
      int y = e / BK, p = e % BK;
      tiles->a[y][p] = top + y < M && base + p < K ? A[(top + y) * K + base + p] : 0;
    }
    for (int e = ty * WIDE + tx; e < BK * BN; e += WIDE * TALL) {
      int p = e / BN, x = e % BN;
      tiles->b[p][x] = base + p < K && left + x < N ? B[(base + p) * N + left + x] : 0;
    }
    __syncthreads();
    for (int p = 0; p < BK; p++) {
      for (int j = 0; j < TN; j++) {
        float b = tiles->b[p][j * WIDE + tx];
        for (int i = 0; i < TM; i++) acc[i * TN + j] += tiles->a[i * TALL + ty][p] * b;
      }
    }
  }
  for (int i = 0; i < TM; i++) {
    for (int j = 0; j < TN; j++) {
      int y = top + i * TALL + ty, x = left + j * WIDE + tx;
      if (y < M && x < N) C[y * N + x] = alpha * acc[i * TN + j] + beta * C[y * N + x];
    }
  }
}

void launch(const float* A, const float* B, float* C, int M, int N, int K, float alpha, float beta,
            cudaStream_t stream) {
  cudaFuncSetAttribute(multiply, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Tiles));
  dim3 grid((N + BN - 1) / BN, (M + BM - 1) / BM);
  multiply<<<grid, dim3(WIDE, TALL), sizeof(Tiles), stream>>>(A, B, C, M, N, K, alpha, beta);
}

}  // namespace sgemm
