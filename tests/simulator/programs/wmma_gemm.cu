// C = 2 A B - C on tensor cores, one warp for each 16 x 16 tile.
#include <mma.h>

#include <cstdio>

using namespace nvcuda;
constexpr int M = 32, N = 48, K = 64;

__global__ void gemm(const half* a, const half* b, float* c) {
  int row = threadIdx.y * 16, col = blockIdx.x * 16;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a_frag;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b_frag;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> acc, c_frag;
  wmma::fill_fragment(acc, 0.0f);
  for (int k = 0; k < K; k += 16) {
    wmma::load_matrix_sync(a_frag, a + row * K + k, K);
    wmma::load_matrix_sync(b_frag, b + col * K + k, K);
    wmma::mma_sync(acc, a_frag, b_frag, acc);
  }
  wmma::load_matrix_sync(c_frag, c + row * N + col, N, wmma::mem_row_major);
  for (int i = 0; i < c_frag.num_elements; i++) c_frag.x[i] = 2 * acc.x[i] - c_frag.x[i];
  wmma::store_matrix_sync(c + row * N + col, c_frag, N, wmma::mem_row_major);
}

int main() {
  half *a, *b;
  float* c;
  cudaMallocManaged(&a, M * K * sizeof(half));
  cudaMallocManaged(&b, N * K * sizeof(half));
  cudaMallocManaged(&c, M * N * sizeof(float));
  for (int i = 0; i < M * K; i++) a[i] = i % 7 - 3;
  for (int i = 0; i < N * K; i++) b[i] = i % 11 * 0.5f;
  for (int i = 0; i < M * N; i++) c[i] = i;
  gemm<<<N / 16, dim3(32, M / 16)>>>(a, b, c);
  cudaDeviceSynchronize();
  int wrong = 0;
  for (int i = 0; i < M * N; i++) {
    float sum = 0;
    for (int k = 0; k < K; k++) sum += (float)a[i / N * K + k] * (float)b[i % N * K + k];
    wrong += c[i] != 2 * sum - i;
  }
  printf("wrong %d, corners %g %g\n", wrong, c[0], c[M * N - 1]);
}
