// A privatised histogram of bytes, read four at a time.
#include <cstdint>
#include <cstdio>
#include <vector>

constexpr int kBins = 16;

__global__ void histogram(const uchar4* __restrict__ data, int n, unsigned* __restrict__ bins) {
  __shared__ unsigned local[kBins];
  if (threadIdx.x < kBins) local[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) {
    uchar4 v = data[i];
    atomicAdd(&local[v.x >> 4], 1);
    atomicAdd(&local[v.y >> 4], 1);
    atomicAdd(&local[v.z >> 4], 1);
    atomicAdd(&local[v.w >> 4], 1);
  }
  __syncthreads();
  if (threadIdx.x < kBins) atomicAdd(&bins[threadIdx.x], local[threadIdx.x]);
}

int main() {
  std::vector<uint8_t> bytes(40000);
  uint32_t state = 1;
  for (auto& b : bytes) b = (state = state * 1664525u + 1013904223u) >> 24;
  uchar4* data;
  unsigned *bins, counts[kBins];
  cudaMalloc(&data, bytes.size());
  cudaMalloc(&bins, sizeof counts);
  cudaMemcpy(data, bytes.data(), bytes.size(), cudaMemcpyDefault);
  cudaMemset(bins, 0, sizeof counts);
  histogram<<<6, 192>>>(data, bytes.size() / 4, bins);
  cudaMemcpy(counts, bins, sizeof counts, cudaMemcpyDefault);
  for (int i = 0; i < kBins; ++i) std::printf("%2d: %u\n", i, counts[i]);
}
