// The tile has no room for its halo, which lands in whatever is declared next.
#include <cstdio>

#ifdef FIXED
#define TILE 65
#else
#define TILE 64
#endif

__global__ void smooth(const float* in, float* out) {
  __shared__ float tile[TILE];
  __shared__ float sums[64];
  int t = threadIdx.x;
  for (int i = t; i <= blockDim.x; i += blockDim.x) {
    tile[i] = in[i];  // finding: out-of-bounds
  }
  __syncthreads();
  float sum = tile[t] + tile[t + 1];
  __syncthreads();
  sums[t] = sum;
  __syncthreads();
  out[t] = sums[63 - t];
}

int main() {
  float host[65], *in, *out;
  for (int i = 0; i < 65; i++) host[i] = i;
  cudaMalloc(&in, sizeof host);
  cudaMalloc(&out, 64 * sizeof(float));
  cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice);
  smooth<<<1, 64>>>(in, out);
  cudaMemcpy(host, out, 64 * sizeof(float), cudaMemcpyDeviceToHost);
  printf("%g %g\n", host[0], host[63]);
}
