// The odd lanes broadcast from lane 0, which is not one of them.
#include <cstdio>

__global__ void broadcast(int* out) {
  int lane = threadIdx.x, value = 100 + lane;
  unsigned odd = __ballot_sync(0xffffffff, lane % 2);
#ifdef FIXED
  int leader = __ffs(odd) - 1;
#else
  int leader = 0;
#endif
  if (lane % 2) {
    value = __shfl_sync(odd, value, leader);  // finding: warp-mask
  }
  out[lane] = value;
}

int main() {
  int host[32] = {}, *out;
  cudaMalloc(&out, sizeof host);
  broadcast<<<1, 32>>>(out);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  printf("%d %d\n", host[2], host[31]);
}
