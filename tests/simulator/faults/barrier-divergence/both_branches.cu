// Each branch has a barrier of its own, as if any two would match.
#include <cstdio>

__global__ void swap_halves(int* out) {
  __shared__ int low[32], high[32];
  int t = threadIdx.x;
#ifdef FIXED
  if (t < 32) low[t] = t;
  if (t >= 32) high[t - 32] = -t;
  __syncthreads();
  out[t] = t < 32 ? high[t] : low[t - 32];
#else
  if (t < 32) {
    low[t] = t;
    __syncthreads();  // finding: barrier-divergence
    out[t] = high[t];
  } else {
    high[t - 32] = -t;
    __syncthreads();  // related
    out[t] = low[t - 32];
  }
#endif
}

int main() {
  int host[64], *out;
  cudaMalloc(&out, sizeof host);
  swap_halves<<<1, 64>>>(out);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  printf("%d %d\n", host[0], host[63]);
}
