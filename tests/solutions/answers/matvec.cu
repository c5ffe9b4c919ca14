// A block of THREADS to each row. Warps sum by shuffles, and add their sums to a cleared y.

namespace sgemm {

__global__ void matvec(const float* a, const float* x, float* y, int cols) {
  float part = 0;
  for (int j = threadIdx.x; j < cols; j += THREADS) part += a[blockIdx.x * cols + j] * x[j];
  for (int step = 16; step; step /= 2) part += __shfl_down_sync(~0u, part, step);
  if (threadIdx.x % 32 == 0) atomicAdd(y + blockIdx.x, part);
}

void launch(const float* a, const float* x, float* y, int rows, int cols, cudaStream_t stream) {
  cudaMemsetAsync(y, 0, rows * sizeof(float), stream);
  matvec<<<rows, THREADS, 0, stream>>>(a, x, y, cols);
}

}  // namespace sgemm
