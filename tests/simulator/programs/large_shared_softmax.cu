// Softmax over rows that need more dynamic shared memory than a kernel gets without asking.
#include <cfloat>
#include <cstdio>
#include <vector>

template <typename Op>
__device__ float across_block(float value, float* scratch, Op op) {
  for (int m = 16; m > 0; m /= 2) value = op(value, __shfl_xor_sync(0xffffffff, value, m));
  if (threadIdx.x % 32 == 0) scratch[threadIdx.x / 32] = value;
  __syncthreads();
  value = scratch[0];
  for (int w = 1; w < blockDim.x / 32; ++w) value = op(value, scratch[w]);
  __syncthreads();
  return value;
}

__global__ void softmax(float* x, int cols) {
  extern __shared__ unsigned char memory[];
  float *scratch = reinterpret_cast<float*>(memory), *row = scratch + 32;
  x += blockIdx.x * cols;
  float high = -FLT_MAX, sum = 0;
  for (int i = threadIdx.x; i < cols; i += blockDim.x) high = fmaxf(high, row[i] = x[i]);
  high = across_block(high, scratch, [](float a, float b) { return fmaxf(a, b); });
  for (int i = threadIdx.x; i < cols; i += blockDim.x) sum += row[i] = expf(row[i] - high);
  sum = across_block(sum, scratch, [](float a, float b) { return a + b; });
  for (int i = threadIdx.x; i < cols; i += blockDim.x) x[i] = row[i] / sum;
}

int main() {
  const int rows = 2, cols = 15000, shared = (cols + 32) * sizeof(float);
  std::vector<float> host(rows * cols);
  for (int i = 0; i < rows * cols; ++i) host[i] = 90 + i % 41 * 0.25f;
  float* x;
  cudaMalloc(&x, host.size() * sizeof(float));
  cudaMemcpy(x, host.data(), host.size() * sizeof(float), cudaMemcpyHostToDevice);
  cudaFuncSetAttribute(softmax, cudaFuncAttributeMaxDynamicSharedMemorySize, shared);
  softmax<<<rows, 256, shared>>>(x, cols);
  printf("%s\n", cudaGetErrorName(cudaGetLastError()));
  cudaMemcpy(host.data(), x, host.size() * sizeof(float), cudaMemcpyDeviceToHost);
  for (int i : {0, 40, cols, 2 * cols - 1}) printf("%.2e\n", host[i]);
}
