// B is transposed into a workspace, and then a group of LANES threads shares each dot product.

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

namespace cg = cooperative_groups;

namespace sgemm {

__global__ void transpose(const float* in, float* out, int height, int width) {
  __shared__ float tile[32][33];
  int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
  for (int j = 0; j < 32; j += 8) {
    if (x < width && y + j < height) tile[threadIdx.y + j][threadIdx.x] = in[(y + j) * width + x];
  }
  cg::this_thread_block().sync();
  x = blockIdx.y * 32 + threadIdx.x, y = blockIdx.x * 32 + threadIdx.y;
  for (int j = 0; j < 32; j += 8) {
    if (x < height && y + j < width) out[(y + j) * height + x] = tile[threadIdx.x][threadIdx.y + j];
  }
}

__global__ void dots(const float* A, const float* Bt, float* C, int M, int N, int K, float alpha,
                     float beta) {
  auto group = cg::tiled_partition<LANES>(cg::this_thread_block());
  int element = blockIdx.x * group.meta_group_size() + group.meta_group_rank();
  if (element >= M * N) return;
  const float* row = A + element / N * K;
  const float* column = Bt + element % N * K;
  float part = 0;
  for (int p = group.thread_rank(); p < K; p += LANES) part += row[p] * column[p];
  float total = cg::reduce(group, part, cg::plus<float>());
  if (group.thread_rank() == 0) C[element] = alpha * total + beta * C[element];
}

void launch(const float* A, const float* B, float* C, int M, int N, int K, float alpha, float beta,
            cudaStream_t stream) {
  float* Bt;
  cudaMallocAsync(&Bt, sizeof(float) * K * N, stream);
  transpose<<<dim3((N + 31) / 32, (K + 31) / 32), dim3(32, 8), 0, stream>>>(B, Bt, K, N);
  dots<<<(M * N * LANES + 127) / 128, 128, 0, stream>>>(A, Bt, C, M, N, K, alpha, beta);
  cudaFreeAsync(Bt, stream);
}

}  // namespace sgemm
