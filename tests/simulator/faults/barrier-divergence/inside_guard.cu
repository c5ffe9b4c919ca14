// The first barrier is inside the bounds check, so spare threads go straight to the second.
#include <cstdio>

__global__ void reverse(int* out, int n) {
  __shared__ int tile[128];
  int t = threadIdx.x, value = 0;
#ifdef FIXED
  if (t < n) tile[t] = t * t;
  __syncthreads();
  if (t < n) value = tile[n - 1 - t];
#else
  if (t < n) {
    tile[t] = t * t;
    __syncthreads();  // finding: barrier-divergence
    value = tile[n - 1 - t];
  }
#endif
  __syncthreads();  // related
  out[t] = value;
}

int main() {
  int host[128], *out;
  cudaMalloc(&out, sizeof host);
  reverse<<<1, 128>>>(out, 96);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  printf("%d %d\n", host[0], host[127]);
}
