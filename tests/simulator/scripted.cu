// Kernels that do what an array tells them, so that one build serves many generated cases.
#define EXPORTED extern "C" __attribute__((visibility("default")))

constexpr int kThreads = 64, kBlocks = 2, kCells = 4;

enum Action { kIdle, kRead, kWrite, kAtomic, kWriteByte, kReadWide, kHandOver };
enum Sync { kNone, kBlock, kWarp, kHalfWarp };

__device__ __forceinline__ int act(int action, int* cells, int cell, int value) {
  if (action == kRead) return cells[cell];
  if (action == kWrite) cells[cell] = value;
  if (action == kAtomic) atomicAdd(&cells[cell], 1000);
  if (action == kWriteByte) reinterpret_cast<char*>(cells + cell)[threadIdx.x % 4] = value;
  if (action != kReadWide) return 0;
  const int2 pair = reinterpret_cast<int2*>(cells)[cell / 2];
  return pair.x + pair.y;
}

// script[step][thread] is {action, whether in shared memory, cell, value}.
__global__ void follow(const int4* script, const int* syncs, int steps, int* cells, int* counter,
                       int* tickets) {
  __shared__ alignas(8) int tile[kCells];
  if (threadIdx.x < kCells) tile[threadIdx.x] = 0;
  __syncthreads();
  for (int step = 0; step < steps; ++step) {
    const int at = (step * kBlocks + blockIdx.x) * kThreads + threadIdx.x;
    const int4 line = script[at];
    if (line.x == kHandOver) {
      __threadfence();
      tickets[at] = atomicAdd(counter, 1);
    } else {
      tickets[at] = line.y ? act(line.x, tile, line.z, line.w) : act(line.x, cells, line.z, line.w);
    }
    if (syncs[step] == kBlock) __syncthreads();
    if (syncs[step] == kWarp) __syncwarp();
    if (syncs[step] == kHalfWarp) __syncwarp(0xFFFFu << (threadIdx.x & 16));
  }
}

EXPORTED void follow_script(const int4* script, const int* syncs, int steps, int* cells,
                            int* counter, int* tickets) {
  follow<<<kBlocks, kThreads>>>(script, syncs, steps, cells, counter, tickets);
}

// Each lane with an index that is not negative loads that element from global and shared memory.
template <typename T>
__global__ void gather(const int* indices, const T* in, T* out) {
  __shared__ T tile[256];
  for (int i = threadIdx.x; i < 256; i += 32) tile[i] = T{};
  __syncthreads();
  const int index = indices[threadIdx.x];
  if (index < 0) return;
  out[threadIdx.x] = in[index];
  out[32 + threadIdx.x] = tile[index];
}

EXPORTED void gather_elements(const int* indices, void* in, void* out, int width) {
  if (width == 2) gather<<<1, 32>>>(indices, (short*)in, (short*)out);
  if (width == 4) gather<<<1, 32>>>(indices, (float*)in, (float*)out);
  if (width == 8) gather<<<1, 32>>>(indices, (float2*)in, (float2*)out);
  if (width == 16) gather<<<1, 32>>>(indices, (float4*)in, (float4*)out);
}

// Lanes part for as many rounds as `trips` says, and must be one warp again at the last store.
__global__ void part_and_meet(const int* trips, int* out) {
  int value = threadIdx.x;
  const int rounds = trips[threadIdx.x];
#pragma unroll 1
  for (int i = 0; i < rounds; ++i) {
    if ((value & 3) == 1) continue;
    if (value > 500) break;
    value = value * 3 + trips[i % 32];
  }
  out[threadIdx.x] = value;
}

EXPORTED void diverge(const int* trips, int* out) { part_and_meet<<<1, 32>>>(trips, out); }
