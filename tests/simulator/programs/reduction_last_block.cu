// A one-launch reduction: the block that finishes last adds up everyone's partial sums.
#include <cstdio>

__device__ unsigned int finished = 0;

__device__ float blockSum(float value) {
  __shared__ float cache[128];
  cache[threadIdx.x] = value;
  __syncthreads();
  for (int s = 64; s > 0; s /= 2) {
    if (threadIdx.x < s) cache[threadIdx.x] += cache[threadIdx.x + s];
    __syncthreads();
  }
  float sum = cache[0];
  __syncthreads();
  return sum;
}

__global__ void reduce(const float* in, int n, float* partial, float* result) {
  __shared__ bool last;
  float sum = 0;
  for (int i = blockIdx.x * 128 + threadIdx.x; i < n; i += gridDim.x * 128) sum += in[i];
  sum = blockSum(sum);
  if (threadIdx.x == 0) {
    partial[blockIdx.x] = sum;
    __threadfence();
    last = atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  if (last) {
    sum = blockSum(threadIdx.x < gridDim.x ? partial[threadIdx.x] : 0.0f);
    if (threadIdx.x == 0) *result = sum;
  }
}

int main() {
  const int n = 20000;
  static float host[n];
  for (int i = 0; i < n; ++i) host[i] = (i % 97) * 0.01f;
  float *in, *partial, *result, sum;
  cudaMalloc(&in, sizeof host);
  cudaMalloc(&partial, 128 * sizeof(float));
  cudaMalloc(&result, sizeof(float));
  cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice);
  for (int blocks : {1, 7, 40}) {
    reduce<<<blocks, 128>>>(in, n, partial, result);
    cudaMemcpy(&sum, result, sizeof sum, cudaMemcpyDeviceToHost);
    std::printf("%d blocks: %.9g\n", blocks, sum);
  }
}
