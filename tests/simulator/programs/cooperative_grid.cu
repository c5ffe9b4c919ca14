// Tiles of two warps, and a barrier across the whole grid.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <cstdio>

namespace cg = cooperative_groups;

__global__ void total(int* partial, int* sum) {
  const cg::grid_group grid = cg::this_grid();
  const auto tile = cg::tiled_partition<64>(cg::this_thread_block());
  const int rank = grid.thread_rank();
  const int of_tile = cg::reduce(tile, rank, cg::plus<int>());
  if (tile.thread_rank() == 0) partial[rank / 64] = of_tile;
  grid.sync();
  if (rank != 0) return;
  *sum = 0;
  for (int i = 0; i < grid.size() / 64; ++i) *sum += partial[i];
}

int main() {
  int *partial, *sum, result;
  cudaMalloc(&partial, 12 * sizeof(int));
  cudaMalloc(&sum, sizeof(int));
  void* arguments[] = {&partial, &sum};
  cudaLaunchCooperativeKernel(reinterpret_cast<void*>(total), 6, 128, arguments);
  cudaMemcpy(&result, sum, sizeof result, cudaMemcpyDeviceToHost);
  printf("%d\n", result);
}
