// A right answer to cluster-reduce that needs no cluster, because it reads each row twice.

#include "cuda_academy/cuda_academy.hpp"

namespace hpc {

__global__ void normalize(const float* __restrict__ x, float* __restrict__ y, int cols) {
  __shared__ float warp_sums[32];
  x += static_cast<size_t>(blockIdx.x) * cols;
  y += static_cast<size_t>(blockIdx.x) * cols;
  float sum = 0.0f, total = 0.0f;
#pragma unroll 8
  for (int col = threadIdx.x; col < cols; col += 1024) sum += x[col] * x[col];
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = sum;
  __syncthreads();
  for (const float warp_sum : warp_sums) total += warp_sum;
  const float scale = total > 0.0f ? rsqrtf(total) : 0.0f;
#pragma unroll 8
  for (int col = threadIdx.x; col < cols; col += 1024) y[col] = x[col] * scale;
}

void normalize_rows(const float* x, float* y, int rows, int cols, cudaStream_t stream) {
  normalize<<<rows, 1024, 0, stream>>>(x, y, cols);
}

}  // namespace hpc
