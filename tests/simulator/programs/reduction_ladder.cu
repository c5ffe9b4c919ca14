// Three classic block reductions: interleaved, sequential, and finished with shuffles.
#include <cstdio>
#include <numeric>
#include <vector>

__global__ void interleaved(const int* in, int* out, int n) {
  extern __shared__ int sdata[];
  unsigned tid = threadIdx.x, i = blockIdx.x * blockDim.x + tid;
  sdata[tid] = i < n ? in[i] : 0;
  __syncthreads();
  for (unsigned s = 1; s < blockDim.x; s *= 2) {
    if (tid % (2 * s) == 0) sdata[tid] += sdata[tid + s];
    __syncthreads();
  }
  if (tid == 0) out[blockIdx.x] = sdata[0];
}

__global__ void sequential(const int* in, int* out, int n) {
  extern __shared__ int sdata[];
  unsigned tid = threadIdx.x, i = blockIdx.x * blockDim.x + tid;
  sdata[tid] = i < n ? in[i] : 0;
  __syncthreads();
  for (unsigned s = blockDim.x / 2; s > 32; s >>= 1) {
    if (tid < s) sdata[tid] += sdata[tid + s];
    __syncthreads();
  }
  if (tid < 32) {
    int v = sdata[tid];
    for (int s = 32; s > 0; s >>= 1) {
      v += sdata[tid + s];
      __syncwarp();
      sdata[tid] = v;
      __syncwarp();
    }
    if (tid == 0) out[blockIdx.x] = v;
  }
}

__inline__ __device__ int warpSum(int v) {
  for (int offset = warpSize / 2; offset > 0; offset /= 2) v += __shfl_down_sync(~0u, v, offset);
  return v;
}

__global__ void shuffled(const int* in, int* out, int n) {
  static __shared__ int partial[32];
  int i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  int v = warpSum(i < n ? in[i] : 0);
  if (lane == 0) partial[warp] = v;
  __syncthreads();
  v = threadIdx.x < blockDim.x / 32 ? partial[lane] : 0;
  if (warp == 0) v = warpSum(v);
  if (threadIdx.x == 0) out[blockIdx.x] = v;
}

int main() {
  const int n = 10007, threads = 256, blocks = (n + threads - 1) / threads;
  std::vector<int> host(n);
  for (int i = 0; i < n; ++i) host[i] = i * 37 % 101 - 40;
  int *in, *partial, *total;
  cudaMalloc(&in, n * sizeof(int));
  cudaMalloc(&partial, blocks * sizeof(int));
  cudaMalloc(&total, sizeof(int));
  cudaMemcpy(in, host.data(), n * sizeof(int), cudaMemcpyHostToDevice);
  std::printf("host %d\n", std::accumulate(host.begin(), host.end(), 0));
  for (auto kernel : {interleaved, sequential, shuffled}) {
    kernel<<<blocks, threads, threads * sizeof(int)>>>(in, partial, n);
    kernel<<<1, threads, threads * sizeof(int)>>>(partial, total, blocks);
    int sum;
    cudaMemcpy(&sum, total, sizeof sum, cudaMemcpyDeviceToHost);
    std::printf("device %d\n", sum);
  }
}
