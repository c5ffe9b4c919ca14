// CUB's block-wide building blocks, sharing one union of scratch space.
#include <cstdio>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

constexpr int kThreads = 128, kItems = 4, kTile = kThreads * kItems;

__global__ void sort_and_scan(int* data, int* totals, int n) {
  using Load = cub::BlockLoad<int, kThreads, kItems, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Store = cub::BlockStore<int, kThreads, kItems, cub::BLOCK_STORE_TRANSPOSE>;
  using Sort = cub::BlockRadixSort<int, kThreads, kItems>;
  using Scan = cub::BlockScan<int, kThreads>;
  using Reduce = cub::BlockReduce<int, kThreads>;
  __shared__ union {
    Load::TempStorage load;
    Store::TempStorage store;
    Sort::TempStorage sort;
    Scan::TempStorage scan;
    Reduce::TempStorage reduce;
  } scratch;
  int items[kItems], valid = min(kTile, n - (int)blockIdx.x * kTile);
  data += blockIdx.x * kTile;
  Load(scratch.load).Load(data, items, valid, 0);
  __syncthreads();
  int total = Reduce(scratch.reduce).Sum(items);
  if (threadIdx.x == 0) totals[blockIdx.x] = total;
  __syncthreads();
  Sort(scratch.sort).SortDescending(items);
  __syncthreads();
  Scan(scratch.scan).InclusiveSum(items, items);
  __syncthreads();
  Store(scratch.store).Store(data, items, valid);
}

int main() {
  const int n = 900;
  int *data, *totals;
  cudaMallocManaged(&data, n * sizeof(int));
  cudaMallocManaged(&totals, 2 * sizeof(int));
  for (int i = 0; i < n; ++i) data[i] = i * 389 % 1009;
  sort_and_scan<<<2, kThreads>>>(data, totals, n);
  cudaDeviceSynchronize();
  printf("totals %d %d\n", totals[0], totals[1]);
  for (int i : {0, 1, kTile - 1, kTile, n - 1}) printf("%d: %d\n", i, data[i]);
}
