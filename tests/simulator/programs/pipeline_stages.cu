// Double buffering twice: with a block-wide cuda::pipeline, and with the primitives under it.
#include <cooperative_groups.h>
#include <cuda_pipeline.h>

#include <cstdio>
#include <cuda/pipeline>

constexpr int kThreads = 64, kTiles = 6;

__global__ void with_pipeline(const int* in, int* out) {
  __shared__ alignas(16) int tile[2][kThreads];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  auto block = cooperative_groups::this_thread_block();
  auto pipe = cuda::make_pipeline(block, &state);
  int sum = 0;
  for (int use = 0, fetch = 0; use < kTiles; ++use) {
    for (; fetch < kTiles && fetch < use + 2; ++fetch) {
      pipe.producer_acquire();
      cuda::memcpy_async(block, tile[fetch % 2], in + fetch * kThreads,
                         cuda::aligned_size_t<16>(sizeof tile[0]), pipe);
      pipe.producer_commit();
    }
    pipe.consumer_wait();
    sum += (use + 1) * tile[use % 2][kThreads - 1 - threadIdx.x];
    pipe.consumer_release();
  }
  out[threadIdx.x] = sum;
}

__global__ void with_primitives(const int* in, int* out) {
  __shared__ int tile[2][kThreads];
  int t = threadIdx.x, sum = 0;
  __pipeline_memcpy_async(&tile[0][t], in + t, sizeof(int));
  __pipeline_commit();
  for (int use = 0; use < kTiles; ++use) {
    if (use + 1 < kTiles)
      __pipeline_memcpy_async(&tile[(use + 1) % 2][t], in + (use + 1) * kThreads + t, sizeof(int));
    __pipeline_commit();
    __pipeline_wait_prior(1);
    __syncthreads();
    sum += (use + 1) * tile[use % 2][kThreads - 1 - t];
    __syncthreads();
  }
  out[t] = sum;
}

int main() {
  int host[kTiles * kThreads], result[kThreads], *in, *out;
  for (int i = 0; i < kTiles * kThreads; ++i) host[i] = i * i % 103;
  cudaMalloc(&in, sizeof host);
  cudaMalloc(&out, sizeof result);
  cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice);
  for (auto kernel : {with_pipeline, with_primitives}) {
    cudaMemset(out, 0, sizeof result);
    kernel<<<1, kThreads>>>(in, out);
    cudaMemcpy(result, out, sizeof result, cudaMemcpyDeviceToHost);
    printf("%d %d %d %d\n", result[0], result[1], result[32], result[63]);
  }
}
