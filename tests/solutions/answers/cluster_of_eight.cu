// What the hints of cluster-reduce lead to: always eight blocks, and two whole cluster barriers.

#include <cooperative_groups.h>

#include "cuda_academy/cuda_academy.hpp"

namespace hpc {

__global__ void __cluster_dims__(8) __launch_bounds__(1024)
    normalize(const float* x, float* y, int cols) {
  __shared__ float warp_sums[32], slice_sum;
  const auto cluster = cooperative_groups::this_cluster();
  x += static_cast<size_t>(blockIdx.x / 8) * cols;
  y += static_cast<size_t>(blockIdx.x / 8) * cols;
  const int first = cluster.block_rank() * blockDim.x * 32 + threadIdx.x, stride = blockDim.x;

  float values[32], sum = 0.0f;
#pragma unroll
  for (int i = 0; i < 32; ++i) {
    values[i] = first + i * stride < cols ? x[first + i * stride] : 0.0f;
    sum += values[i] * values[i];
  }
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int warp = 1; warp < stride / 32; ++warp) sum += warp_sums[warp];
    slice_sum = sum;
  }
  cluster.sync();
  float total = 0.0f;
  for (int rank = 0; rank < 8; ++rank) total += *cluster.map_shared_rank(&slice_sum, rank);
  cluster.sync();
  const float scale = total > 0.0f ? rsqrtf(total) : 0.0f;
#pragma unroll
  for (int i = 0; i < 32; ++i) {
    if (first + i * stride < cols) y[first + i * stride] = values[i] * scale;
  }
}

void normalize_rows(const float* x, float* y, int rows, int cols, cudaStream_t stream) {
  normalize<<<8 * rows, 32 * cuda_academy::ceil_div(cols, 8 * 32 * 32), 0, stream>>>(x, y, cols);
}

}  // namespace hpc
