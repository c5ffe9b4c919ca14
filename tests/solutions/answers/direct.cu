// Straight from global memory, on a 2-D grid of WIDE x TALL blocks, with sums of type SUM.
// IN_PLACE scales C first and then adds each product to it.

namespace sgemm {

__global__ void multiply(const float* __restrict__ A, const float* __restrict__ B,
                         float* __restrict__ C, int M, int N, int K, float alpha, float beta) {
  for (int y = blockIdx.y * TALL + threadIdx.y; y < M; y += gridDim.y * TALL) {
    for (int x = blockIdx.x * WIDE + threadIdx.x; x < N; x += gridDim.x * WIDE) {
#ifdef IN_PLACE
      C[y * N + x] *= beta;
      for (int p = 0; p < K; p++) C[y * N + x] += alpha * A[y * K + p] * B[p * N + x];
#else
      SUM total = 0;
      for (int p = K - 1; p >= 0; p--) total += SUM(__ldg(A + y * K + p)) * __ldg(B + p * N + x);
      C[y * N + x] = beta == 0 ? alpha * total : alpha * total + beta * C[y * N + x];
#endif
    }
  }
}

void launch(const float* A, const float* B, float* C, int M, int N, int K, float alpha, float beta,
            cudaStream_t stream) {
  dim3 grid(min((N + WIDE - 1) / WIDE, 8), min((M + TALL - 1) / TALL, 8));
  multiply<<<grid, dim3(WIDE, TALL), 0, stream>>>(A, B, C, M, N, K, alpha, beta);
}

}  // namespace sgemm
