// The first thread reads the element before the array.
#include <cstdio>

__global__ void differences(const int* in, int* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
#ifdef FIXED
  int left = i > 0 ? in[i - 1] : 0;
#else
  int left = in[i - 1];  // finding: out-of-bounds
#endif
  out[i] = in[i] - left;
}

int main() {
  int host[128], *in, *out;
  for (int i = 0; i < 128; i++) host[i] = i * i;
  cudaMalloc(&out, sizeof host);
  cudaMalloc(&in, sizeof host);
  cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice);
  differences<<<2, 64>>>(in, out);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  printf("%d %d\n", host[0], host[127]);
}
