// The mask names 16 lanes, but all 32 make the call.
#include <cstdio>

#ifdef FIXED
#define FULL_MASK 0xffffffff
#else
#define FULL_MASK 0xffff
#endif

__global__ void vote(int* out) {
  unsigned votes = __ballot_sync(FULL_MASK, threadIdx.x % 3 == 0);  // finding: warp-mask
  out[threadIdx.x] = __popc(votes);
}

int main() {
  int host[32] = {}, *out;
  cudaMalloc(&out, sizeof host);
  vote<<<1, 32>>>(out);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  printf("%d %d\n", host[0], host[31]);
}
