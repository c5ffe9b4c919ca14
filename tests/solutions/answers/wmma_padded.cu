// One warp to each FM x FN fragment, straight from global memory, on copies padded to whole
// fragments. The padding of C is never written, and never copied back.

#include <mma.h>

using namespace nvcuda;

namespace sgemm {

__global__ void multiply(const half* A, const half* B, float* C, int M, int N, int K, float alpha,
                         float beta) {
  int top = (blockIdx.y * blockDim.y + threadIdx.y) * FM;
  int left = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize * FN;
  if (top >= M || left >= N) return;
  wmma::fragment<wmma::matrix_a, FM, FN, 16, half, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, FM, FN, 16, half, wmma::row_major> b;
  wmma::fragment<wmma::accumulator, FM, FN, 16, float> acc, c;
  wmma::fill_fragment(acc, 0.0f);
  for (int p = 0; p < K; p += 16) {
    wmma::load_matrix_sync(a, A + top * K + p, K);
    wmma::load_matrix_sync(b, B + p * N + left, N);
    wmma::mma_sync(acc, a, b, acc);
  }
  wmma::load_matrix_sync(c, C + top * N + left, N, wmma::mem_row_major);
  for (int i = 0; i < c.num_elements; i++) c.x[i] = alpha * acc.x[i] + beta * c.x[i];
  wmma::store_matrix_sync(C + top * N + left, c, N, wmma::mem_row_major);
}

template <typename T>
T* padded(const T* matrix, int rows, int cols, int height, int width, bool clear,
          cudaStream_t stream) {
  T* copy;
  cudaMallocAsync(&copy, sizeof(T) * height * width, stream);
  if (clear) cudaMemsetAsync(copy, 0, sizeof(T) * height * width, stream);
  cudaMemcpy2DAsync(copy, sizeof(T) * width, matrix, sizeof(T) * cols, sizeof(T) * cols, rows,
                    cudaMemcpyDeviceToDevice, stream);
  return copy;
}

void launch(const half* A, const half* B, float* C, int m, int n, int k, float alpha, float beta,
            cudaStream_t stream) {
  int M = (m + FM - 1) / FM * FM, N = (n + FN - 1) / FN * FN, K = (k + 15) / 16 * 16;
  half* a = padded(A, m, k, M, K, true, stream);
  half* b = padded(B, k, n, K, N, true, stream);
  float* c = padded(C, m, n, M, N, false, stream);
  dim3 grid((N / FN + 3) / 4, (M / FM + 3) / 4);
  multiply<<<grid, dim3(128, 4), 0, stream>>>(a, b, c, M, N, K, alpha, beta);
  cudaMemcpy2DAsync(C, 4 * n, c, 4 * N, 4 * n, m, cudaMemcpyDeviceToDevice, stream);
  for (void* copy : {(void*)a, (void*)b, (void*)c}) cudaFreeAsync(copy, stream);
}

}  // namespace sgemm
