// A one-dimensional convolution with a halo in shared memory and its weights in constant memory.
#include <stdio.h>

#define RADIUS 3
#define BLOCK 64
#define N 1024

__constant__ int weights[2 * RADIUS + 1];
__constant__ int bias[4] = {10, 20, 30, 40};

__global__ void stencil(const int* in, int* out) {
  __shared__ int temp[BLOCK + 2 * RADIUS];
  int g = threadIdx.x + blockIdx.x * blockDim.x, l = threadIdx.x + RADIUS;
  temp[l] = in[g];
  if (threadIdx.x < RADIUS) {
    temp[l - RADIUS] = in[g - RADIUS];
    temp[l + BLOCK] = in[g + BLOCK];
  }
  __syncthreads();
  int result = bias[g % 4];
  for (int k = -RADIUS; k <= RADIUS; k++) result += weights[k + RADIUS] * temp[l + k];
  out[g] = result;
}

int main() {
  int in[N + 2 * RADIUS], out[N], w[] = {1, -2, 3, 5, 3, -2, 1}, *d_in, *d_out;
  for (int i = 0; i < N + 2 * RADIUS; i++) in[i] = i * i % 29;
  cudaMalloc((void**)&d_in, sizeof(in));
  cudaMalloc((void**)&d_out, sizeof(out));
  cudaMemcpy(d_in, in, sizeof(in), cudaMemcpyHostToDevice);
  cudaMemcpyToSymbol(weights, w, sizeof(w));
  for (int pass = 0; pass < 2; pass++) {
    stencil<<<N / BLOCK, BLOCK>>>(d_in + RADIUS, d_out);
    cudaMemcpy(out, d_out, sizeof(out), cudaMemcpyDeviceToHost);
    long sum = 0;
    for (int i = 0; i < N; i++) sum += (long)out[i] * (i + 1);
    printf("%d %d %d, checksum %ld\n", out[0], out[64], out[N - 1], sum);
    int centre = 100;
    cudaMemcpyToSymbol(weights, &centre, sizeof(int), RADIUS * sizeof(int));
  }
  return 0;
}
