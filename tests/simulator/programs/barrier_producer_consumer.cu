// One warp fills buffers and another drains them, in step through cuda::barrier.
#include <cstdio>
#include <cuda/barrier>

using Barrier = cuda::barrier<cuda::thread_scope_block>;
constexpr int kRounds = 7;

__global__ void relay(const int* in, int* out) {
  __shared__ int buffer[2][32];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ Barrier empty[2], full[2];
  const int lane = threadIdx.x % 32;
  if (threadIdx.x < 2) {
    init(&empty[threadIdx.x], blockDim.x);
    init(&full[threadIdx.x], blockDim.x);
  }
  __syncthreads();
  if (threadIdx.x < 32) {
    for (int round = 0; round < kRounds; ++round) {
      empty[round % 2].arrive_and_wait();
      cuda::memcpy_async(&buffer[round % 2][lane], &in[round * 32 + lane],
                         cuda::aligned_size_t<4>(4), full[round % 2]);
      (void)full[round % 2].arrive();
    }
  } else {
    int sum = 0;
    (void)empty[0].arrive();
    (void)empty[1].arrive();
    for (int round = 0; round < kRounds; ++round) {
      auto token = full[round % 2].arrive();
      sum *= 2;
      full[round % 2].wait(std::move(token));
      sum += buffer[round % 2][31 - lane];
      (void)empty[round % 2].arrive();
    }
    out[lane] = sum;
  }
}

int main() {
  int host[kRounds * 32], *in, *out;
  for (int i = 0; i < kRounds * 32; ++i) host[i] = i * 5 % 47;
  cudaMalloc(&in, sizeof host);
  cudaMalloc(&out, 32 * sizeof(int));
  cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice);
  relay<<<1, 64>>>(in, out);
  cudaMemcpy(host, out, 32 * sizeof(int), cudaMemcpyDeviceToHost);
  for (int lane = 0; lane < 32; lane += 4) printf("%d\n", host[lane]);
}
