// Single-pass inclusive scan with decoupled look-back, ordered by release and acquire.
#include <cstdio>
#include <cuda/atomic>
#include <vector>

constexpr int kThreads = 128;
enum Status : int { kEmpty, kAggregate, kPrefix };
struct Tile {
  int status, aggregate, prefix;
};
using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;

__global__ void scan(const int* in, int* out, int n, Tile* tiles, int* ticket) {
  __shared__ int buffer[2][kThreads], tile, before;
  const int t = threadIdx.x;
  if (t == 0) tile = atomicAdd(ticket, 1);
  __syncthreads();
  const int i = tile * kThreads + t;
  int side = 0;
  buffer[side][t] = i < n ? in[i] : 0;
  __syncthreads();
  for (int d = 1; d < kThreads; d *= 2, side ^= 1) {
    buffer[side ^ 1][t] = buffer[side][t] + (t >= d ? buffer[side][t - d] : 0);
    __syncthreads();
  }
  if (t == 0) {
    int sum = 0, aggregate = buffer[side][kThreads - 1];
    tiles[tile].aggregate = aggregate;
    Flag(tiles[tile].status).store(kAggregate, cuda::memory_order_release);
    for (int p = tile - 1; p >= 0; --p) {
      int status;
      do {
        status = Flag(tiles[p].status).load(cuda::memory_order_acquire);
      } while (status == kEmpty);
      if (status == kPrefix) {
        sum += tiles[p].prefix;
        break;
      }
      sum += tiles[p].aggregate;
    }
    tiles[tile].prefix = sum + aggregate;
    Flag(tiles[tile].status).store(kPrefix, cuda::memory_order_release);
    before = sum;
  }
  __syncthreads();
  if (i < n) out[i] = before + buffer[side][t];
}

int main() {
  const int n = 9001, blocks = (n + kThreads - 1) / kThreads;
  std::vector<int> host(n), result(n);
  for (int i = 0; i < n; ++i) host[i] = i % 11 - 4;
  int *in, *out, *ticket;
  Tile* tiles;
  cudaMalloc(&in, n * sizeof(int));
  cudaMalloc(&out, n * sizeof(int));
  cudaMalloc(&ticket, sizeof(int));
  cudaMalloc(&tiles, blocks * sizeof(Tile));
  cudaMemset(ticket, 0, sizeof(int));
  cudaMemset(tiles, 0, blocks * sizeof(Tile));
  cudaMemcpy(in, host.data(), n * sizeof(int), cudaMemcpyHostToDevice);
  scan<<<blocks, kThreads>>>(in, out, n, tiles, ticket);
  cudaMemcpy(result.data(), out, n * sizeof(int), cudaMemcpyDeviceToHost);
  int running = 0, wrong = 0;
  for (int i = 0; i < n; ++i) wrong += result[i] != (running += host[i]);
  std::printf("wrong %d, total %d\n", wrong, result.back());
}
