// One value at a time, with the row waiting in shared memory.

#include "mini_inference/kernel_tools.hpp"

namespace mini_inference {

__global__ void kernel(float* residual, const float* update, const bf16* weight, bf16* out,
                       int hidden, float epsilon) {
  extern __shared__ float row[];
  __shared__ float of_warps[8];
  const int first = blockIdx.x * hidden;
  float squares = 0.0f;
  for (int i = threadIdx.x; i < hidden; i += 256) {
    residual[first + i] = row[i] = residual[first + i] + update[first + i];
    squares += row[i] * row[i];
  }
  squares = warp_sum(squares);
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = squares;
  __syncthreads();
  squares = warp_sum(threadIdx.x % 32 < 8 ? of_warps[threadIdx.x % 32] : 0.0f);
  const float scale = 1.0f / sqrtf(squares / hidden + epsilon);
  for (int i = threadIdx.x; i < hidden; i += 256)
    out[first + i] = row[i] * scale * float(weight[i]);
}

void rmsnorm_residual(float* residual, const float* update, const bf16* weight, bf16* out,
                      int tokens, int hidden, float epsilon, cudaStream_t stream) {
  kernel<<<tokens, 256, hidden * sizeof(float), stream>>>(residual, update, weight, out, hidden,
                                                          epsilon);
}

}  // namespace mini_inference
