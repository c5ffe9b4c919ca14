// The textbook's T x T tiles, in dynamic shared memory, with element (y, x) at AT(y, x).
// Nothing is padded with zeros: the last step is shorter, and threads outside C sum leftovers.
// With SPLIT, one kernel scales C, and that many blocks then add their parts of k atomically.

namespace sgemm {

__global__ void scale(float* C, int count, float beta) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) C[i] *= beta;
}

__global__ void multiply(const float* A, const float* B, float* C, int M, int N, int K, float alpha,
                         float beta) {
  extern __shared__ float memory[];
  float* As = memory;
  float* Bs = memory + T * (T + 1);
  int tx = threadIdx.x, ty = threadIdx.y;
  int row = blockIdx.y * T + ty, col = blockIdx.x * T + tx;
  float value = 0;
  for (int base = blockIdx.z * T; base < K; base += gridDim.z * T) {
    if (row < M && base + tx < K) As[AT(ty, tx)] = A[row * K + base + tx];
    if (base + ty < K && col < N) Bs[AT(ty, tx)] = B[(base + ty) * N + col];
    __syncthreads();
    for (int p = 0; p < min(T, K - base); p++) value += As[AT(ty, p)] * Bs[AT(p, tx)];
    __syncthreads();
  }
  if (row >= M || col >= N) return;
#ifdef SPLIT
  atomicAdd(&C[row * N + col], alpha * value);
#else
  C[row * N + col] = alpha * value + beta * C[row * N + col];
#endif
}

void launch(const float* A, const float* B, float* C, int M, int N, int K, float alpha, float beta,
            cudaStream_t stream) {
  dim3 grid((N + T - 1) / T, (M + T - 1) / T);
#ifdef SPLIT
  grid.z = SPLIT;
  scale<<<(M * N + 255) / 256, 256, 0, stream>>>(C, M * N, beta);
#endif
  size_t bytes = 2 * T * (T + 1) * sizeof(float);
  multiply<<<grid, dim3(T, T), bytes, stream>>>(A, B, C, M, N, K, alpha, beta);
}

}  // namespace sgemm
