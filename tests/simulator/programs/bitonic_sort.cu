// A bitonic network on keys with values: short strides in shared memory, long ones in global.
#include <algorithm>
#include <cstdio>

constexpr unsigned kTile = 256, kCount = 2048;

__device__ inline void order(uint2& a, uint2& b, bool ascending) {
  if ((a.x > b.x) == ascending) {
    uint2 t = a;
    a = b;
    b = t;
  }
}

__global__ void merge_global(uint2* items, unsigned size, unsigned stride) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x, partner = i ^ stride;
  if (partner > i) order(items[i], items[partner], (i & size) == 0);
}

__global__ void merge_shared(uint2* items, unsigned size, unsigned stride) {
  __shared__ uint2 tile[kTile];
  unsigned t = threadIdx.x, i = blockIdx.x * kTile + t;
  tile[t] = items[i];
  for (; stride > 0; stride >>= 1) {
    __syncthreads();
    if ((t ^ stride) > t) order(tile[t], tile[t ^ stride], (i & size) == 0);
  }
  __syncthreads();
  items[i] = tile[t];
}

int main() {
  static uint2 host[kCount];
  for (unsigned i = 0; i < kCount; ++i) host[i] = {(i + 1) * 2654435761u, i};
  uint2* items;
  cudaMalloc(&items, sizeof host);
  cudaMemcpy(items, host, sizeof host, cudaMemcpyHostToDevice);
  for (unsigned size = 2; size <= kCount; size *= 2) {
    unsigned stride = size / 2;
    for (; stride >= kTile; stride /= 2) merge_global<<<kCount / 128, 128>>>(items, size, stride);
    merge_shared<<<kCount / kTile, kTile>>>(items, size, stride);
  }
  cudaMemcpy(host, items, sizeof host, cudaMemcpyDeviceToHost);
  std::printf("sorted %d\n",
              std::is_sorted(host, host + kCount, [](uint2 a, uint2 b) { return a.x < b.x; }));
  for (unsigned i = 0; i < kCount; i += 500) std::printf("%u from %u\n", host[i].x, host[i].y);
}
