// An exclusive prefix sum in one pass, by decoupled look-back (Merrill and Garland, 2016).
//
// Each block scans one tile. To learn the sum of all earlier tiles, it reads a board on which
// every tile posts its own total as soon as it can, and its running sum when it knows that:
//
//   tile      0       1       2       3       4       5
//   board   prefix  prefix  total   total   total    (me)
//                     ^-------+-------+-------+        add up, back to the nearest prefix

#include <cuda/atomic>

#include "cuda_academy/cuda_academy.hpp"
#include "tensorcraft/kernels/scan/block.hpp"

namespace hpc {

using tensorcraft::kFullMask;
using tensorcraft::kWarpSize;
using tensorcraft::kernels::block_exclusive_scan;
using tensorcraft::kernels::warp_inclusive_scan;

constexpr int kThreads = 256;
constexpr int kVectors = 12;  // Of four ints, for each thread.
constexpr int kWarpStep = 4 * kWarpSize;
constexpr int kTile = 4 * kVectors * kThreads;

// A post has its kind in the upper half and its sum in the lower. They travel in one atomic word,
// so nobody can see one without the other, and relaxed order is enough.
using Post = unsigned long long;
using SharedPost = cuda::atomic_ref<Post, cuda::thread_scope_device>;
enum Kind : unsigned { kNothing, kTotal, kPrefix };

__device__ Post make_post(Kind kind, int sum) { return Post{kind} << 32 | unsigned(sum); }
__device__ Kind kind_of(Post post) { return Kind(post >> 32); }
__device__ int sum_of(Post post) { return int(post); }

__device__ void publish(Post& slot, Kind kind, int sum) {
  SharedPost(slot).store(make_post(kind, sum), cuda::memory_order_relaxed);
}

__device__ int look_back(Post* board, int tile, int total) {
  const int lane = threadIdx.x % kWarpSize;
  if (lane == 0) publish(board[tile], kTotal, total);

  int before = 0;
  unsigned prefixes = 0;
  for (int source = tile - 1 - lane; prefixes == 0; source -= kWarpSize) {
    Post post = make_post(kPrefix, 0);  // What comes before the first tile.
    do {
      if (source >= 0) post = SharedPost(board[source]).load(cuda::memory_order_relaxed);
    } while (__any_sync(kFullMask, kind_of(post) == kNothing));

    // Lane 0 has the nearest tile. Tiles beyond the first prefix are already counted in it.
    prefixes = __ballot_sync(kFullMask, kind_of(post) == kPrefix);
    const bool counts = prefixes == 0 || lane < __ffs(prefixes);
    before += __shfl_sync(kFullMask, warp_inclusive_scan(counts ? sum_of(post) : 0), kWarpSize - 1);
  }

  if (lane == 0) publish(board[tile], kPrefix, before + total);
  return before;
}

__device__ int4 load_four(const int* input, unsigned at, unsigned n) {
  if (at + 4 <= n) return *reinterpret_cast<const int4*>(input + at);
  return {at < n ? input[at] : 0, at + 1 < n ? input[at + 1] : 0, at + 2 < n ? input[at + 2] : 0,
          0};
}

__device__ void store_four(int* output, unsigned at, unsigned n, int4 four) {
  if (at + 4 <= n) {
    *reinterpret_cast<int4*>(output + at) = four;
    return;
  }
  if (at < n) output[at] = four.x;
  if (at + 1 < n) output[at + 1] = four.y;
  if (at + 2 < n) output[at + 2] = four.z;
}

__global__ void __launch_bounds__(kThreads)
    scan_tiles(const int* input, int* output, unsigned n, Post* board, Post* tickets) {
  __shared__ int tile, before_tile;
  const int lane = threadIdx.x % kWarpSize;
  const int warp = threadIdx.x / kWarpSize;

  // Tiles go out in the order in which blocks start, so a block waits only for running ones.
  if (threadIdx.x == 0) tile = int(atomicAdd(tickets, 1));
  __syncthreads();

  // A warp has one stretch of the tile, and crosses it in coalesced steps.
  const unsigned first = unsigned(tile) * kTile + warp * kVectors * kWarpStep + 4 * lane;
  int4 items[kVectors];
#pragma unroll
  for (int v = 0; v < kVectors; ++v) items[v] = load_four(input, first + v * kWarpStep, n);

  int warp_total = 0;
#pragma unroll
  for (int v = 0; v < kVectors; ++v) {
    const auto [x, y, z, w] = items[v];
    const int through_me = warp_inclusive_scan(x + y + z + w);
    const int start = warp_total + through_me - (x + y + z + w);
    items[v] = {start, start + x, start + x + y, start + x + y + z};
    warp_total += __shfl_sync(kFullMask, through_me, kWarpSize - 1);
  }

  // With a warp's total in its last lane, `before` is the sum of the lower warps in every lane.
  const auto warps = block_exclusive_scan(lane == kWarpSize - 1 ? warp_total : 0);
  if (warp == 0) {
    const int before = look_back(board, tile, warps.total);
    if (lane == 0) before_tile = before;
  }
  __syncthreads();

  const int offset = before_tile + warps.before;
#pragma unroll
  for (int v = 0; v < kVectors; ++v) {
    const auto [x, y, z, w] = items[v];
    store_four(output, first + v * kWarpStep, n, {offset + x, offset + y, offset + z, offset + w});
  }
}

void exclusive_scan(const int* input, int* output, int n, Post* workspace, cudaStream_t stream) {
  const int tiles = cuda_academy::ceil_div(n, kTile);
  // The caller has cleared the workspace. It holds the board, and after it the ticket counter.
  scan_tiles<<<tiles, kThreads, 0, stream>>>(input, output, n, workspace, workspace + tiles);
  CUDA_CHECK(cudaGetLastError());
}

}  // namespace hpc
