// Votes, matches, reductions and shuffles, in a block whose last warp is not full.
#include <cstdio>

constexpr int kThreads = 52, kRows = 12;

__global__ void primitives(unsigned (*out)[kThreads]) {
  const int t = threadIdx.x, lane = t % 32;
  const unsigned mask = t < 32 ? 0xffffffffu : (1u << (kThreads - 32)) - 1;
  out[0][t] = __ballot_sync(mask, t % 3 == 0);
  out[1][t] = __any_sync(mask, t == 40) + 2 * __all_sync(mask, t < 45);
  const unsigned peers = __match_any_sync(mask, t % 5);
  out[2][t] = peers;
  out[3][t] = __reduce_add_sync(peers, t);
  int same;
  out[4][t] = __match_all_sync(mask, t / 32, &same) ^ same;
  out[5][t] = __reduce_max_sync(mask, 20 - t) + __reduce_or_sync(mask, 1u << (t % 7));
  int sum = t;
  for (int d = 1; d < 32; d *= 2) {
    int below = __shfl_up_sync(mask, sum, d);
    if (lane >= d) sum += below;
  }
  out[6][t] = sum;
  out[7][t] = __shfl_xor_sync(mask, t * 1.5, 1) + __shfl_sync(mask, t, 2, 4);
  const unsigned odd = __ballot_sync(mask, t & 1);
  if (t & 1) {
    out[8][t] = __shfl_sync(odd, t, __ffs(odd) - 1) + __popc(odd);
  } else {
    out[8][t] = __shfl_sync(mask & ~odd, t, 31 - __clz(mask & ~odd));
  }
  out[9][t] = __syncthreads_count(t % 4 == 0);
  out[10][t] = __syncthreads_and(t < 51) != 0;
  out[11][t] = __syncthreads_or(t == 51) != 0;
}

int main() {
  unsigned host[kRows][kThreads], (*out)[kThreads];
  cudaMalloc(&out, sizeof host);
  primitives<<<1, kThreads>>>(out);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  for (auto& row : host)
    printf("%08x %08x %08x %08x %08x\n", row[0], row[13], row[31], row[32], row[51]);
}
