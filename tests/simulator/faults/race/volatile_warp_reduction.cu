// The last warp of a reduction relies on lockstep, as code did before Volta.
#include <cstdio>

__global__ void reduce(int* out) {
  __shared__ int data[64];
  int t = threadIdx.x;
  data[t] = t;
  __syncthreads();
  if (t >= 32) return;
  volatile int* v = data;
  for (int s = 32; s > 0; s /= 2) {
    if (t < s) v[t] += v[t + s];  // finding: race
#ifdef FIXED
    __syncwarp();
#endif
  }
  if (t == 0) *out = v[0];
}

int main() {
  int sum, *out;
  cudaMalloc(&out, sizeof sum);
  reduce<<<1, 64>>>(out);
  cudaMemcpy(&sum, out, sizeof sum, cudaMemcpyDeviceToHost);
  printf("%d\n", sum);
}
