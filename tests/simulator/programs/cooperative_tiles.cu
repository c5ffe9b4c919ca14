// Block, tile and coalesced groups, with their collectives.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <cstdio>

namespace cg = cooperative_groups;

__device__ int group_sum(cg::thread_group g, int* scratch, int value) {
  int rank = g.thread_rank();
  for (int i = g.size() / 2; i > 0; i /= 2) {
    scratch[rank] = value;
    g.sync();
    if (rank < i) value += scratch[rank + i];
    g.sync();
  }
  return value;
}

__global__ void collectives(int (*out)[64]) {
  __shared__ int scratch[64];
  cg::thread_block block = cg::this_thread_block();
  int t = block.thread_rank();
  out[0][t] = group_sum(block, scratch, t);
  cg::thread_group sixteen = cg::tiled_partition(block, 16);
  out[1][t] = group_sum(sixteen, scratch + t / 16 * 16, t);
  auto warp = cg::tiled_partition<32>(block);
  auto eight = cg::tiled_partition<8>(warp);
  out[2][t] = cg::reduce(warp, t * 7 % 19, cg::greater<int>());
  out[3][t] = cg::reduce(eight, t * 0.5f, cg::plus<float>());
  out[4][t] = cg::inclusive_scan(eight, t);
  out[5][t] = eight.shfl(t, 3) + 100 * eight.meta_group_rank();
  out[6][t] = eight.ballot(t % 3 == 0);
  cg::coalesced_group same = cg::labeled_partition(warp, t % 3);
  out[7][t] = same.size() * 100 + same.thread_rank();
}

int main() {
  int host[8][64], (*out)[64];
  cudaMalloc(&out, sizeof host);
  collectives<<<1, 64>>>(out);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  for (auto& row : host) {
    for (int t : {0, 1, 7, 16, 31, 32, 48, 63}) printf("%6d", row[t]);
    printf("\n");
  }
}
