// 8- and 16-byte shared-memory accesses whose counters were read on an H100: see wide_shared.json.
// Each kernel is one warp making one access of the kind in its name. The element that a lane uses
// comes from memory, so that the compiler cannot simplify the pattern.
#include <cstdio>

constexpr int kElements = 256, kIdle = -1;

template <typename T>
__device__ void load(const int* indices, T* data) {
  __shared__ T tile[kElements];
  for (int i = threadIdx.x; i < kElements; i += 32) tile[i] = data[i];
  __syncthreads();
  int index = indices[threadIdx.x];
  if (index != kIdle) data[threadIdx.x] = tile[index];
}

template <typename T>
__device__ void store(const int* indices, T* data) {
  __shared__ T tile[kElements];
  int index = indices[threadIdx.x];
  if (index != kIdle) tile[index] = data[threadIdx.x];
  __syncthreads();
  if (threadIdx.x == 0) data[0] = tile[indices[1] == kIdle ? 0 : indices[1]];
}

// clang-format off
#define PATTERNS(X) \
  X(load, mod_2, lane % 2) \
  X(load, mod_4, lane % 4) \
  X(load, mod_8, lane % 8) \
  X(load, mod_16, lane % 16) \
  X(load, div_2, lane / 2) \
  X(load, div_4, lane / 4) \
  X(load, div_8, lane / 8) \
  X(load, div_16, lane / 16) \
  X(load, mod_16_times_2, lane % 16 * 2) \
  X(load, mod_8_times_2, lane % 8 * 2) \
  X(load, div_2_times_2, lane / 2 * 2) \
  X(load, div_2_mod_8, lane / 2 % 8) \
  X(load, halves_alternating, lane / 16 * 2 + lane % 2) \
  X(load, times_8, lane * 8) \
  X(load, quads_alternating, lane / 4 * 2 + lane % 2) \
  X(load, div_2_times_8, lane / 2 * 8) \
  X(load, div_8_times_16, lane / 8 * 16) \
  X(load, div_16_times_16, lane / 16 * 16) \
  X(load, mod_2_times_16, lane % 2 * 16) \
  X(load, pairs_but_one, lane == 31 ? 16 : lane / 2) \
  X(load, pairs_two_ways, lane < 16 ? lane / 2 : lane / 4 * 2 + lane % 2) \
  X(load, pairs_mirrored, lane / 4 * 2 + (lane + 1) / 2 % 2) \
  X(load, pairs_shifted, (lane + 1) / 2) \
  X(load, low_half, lane < 16 ? lane : kIdle) \
  X(load, low_quarter, lane < 8 ? lane : kIdle) \
  X(load, even_lanes, lane % 2 ? kIdle : lane / 2) \
  X(load, even_quarters, lane / 8 % 2 ? kIdle : lane) \
  X(load, one_per_quarter, lane % 8 ? kIdle : lane / 8) \
  X(load, one_lane, lane ? kIdle : 0) \
  X(load, low_half_pairs, lane < 16 ? lane / 2 : kIdle) \
  X(store, contiguous, lane) \
  X(store, times_2, lane * 2) \
  X(store, times_8, lane * 8) \
  X(store, low_half, lane < 16 ? lane : kIdle) \
  X(store, even_lanes, lane % 2 ? kIdle : lane / 2) \
  X(store, one_lane, lane ? kIdle : 0)
// clang-format on

#define DEFINE(access, name, index)                                                       \
  __global__ void access##_float2_##name(const int* i, float2* data) { access(i, data); } \
  __global__ void access##_float4_##name(const int* i, float4* data) { access(i, data); }
PATTERNS(DEFINE)

#define LAUNCH(access, name, index)                               \
  for (int lane = 0; lane < 32; ++lane) host[lane] = (index);     \
  cudaMemcpy(indices, host, sizeof host, cudaMemcpyHostToDevice); \
  access##_float2_##name<<<1, 32>>>(indices, (float2*)data);      \
  access##_float4_##name<<<1, 32>>>(indices, data);

int main() {
  int host[32], *indices;
  float4* data;
  cudaMalloc(&indices, sizeof host);
  cudaMalloc(&data, kElements * sizeof(float4));
  cudaMemset(data, 0, kElements * sizeof(float4));
  PATTERNS(LAUNCH)
  cudaError_t status = cudaDeviceSynchronize();
  std::printf("%s\n", cudaGetErrorName(status));
  return status != cudaSuccess;
}
