// LANES lanes for each row.
#include "tensorcraft/core/launch.hpp"

namespace tensorcraft::kernels {

__global__ void multiply(const float* values, const int* col_indices, const int* row_ptrs,
                         const float* x, float* y, int rows) {
  const int row = (blockIdx.x * blockDim.x + threadIdx.x) / LANES, lane = threadIdx.x % LANES;
  float sum = 0.0f;
  if (row < rows) {
    const int end = row_ptrs[row + 1];
    for (int i = row_ptrs[row] + lane; i < end; i += LANES) sum += values[i] * x[col_indices[i]];
  }
  for (int gap = LANES / 2; gap > 0; gap /= 2) sum += __shfl_xor_sync(kFullMask, sum, gap);
  if (row < rows && lane == 0) y[row] = sum;
}

template <typename T>
void launch_spmv_csr(const T* values, const int* col_indices, const int* row_ptrs, const T* x, T* y,
                     int rows, cudaStream_t stream) {
  multiply<<<ceil_div(rows, 256 / LANES), 256, 0, stream>>>(values, col_indices, row_ptrs, x, y,
                                                            rows);
}

}  // namespace tensorcraft::kernels
