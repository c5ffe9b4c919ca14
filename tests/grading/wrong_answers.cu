// Answers to first-kernel, chosen by the variable SLIP. A comment with a slip's name marks the line
// of its finding.
#include <cstdlib>
#include <string>

#include "cuda_academy/cuda_academy.hpp"

namespace sgemm {

constexpr int kThreads = 256;
constexpr int kLarge = 10'000'000;

__global__ void add(const float* a, const float* b, float* c, int n) {
  const int i = (blockIdx.x + blockIdx.y) * kThreads + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}

__global__ void add_shares(const float* a, const float* b, float* c, int n, int shares) {
  const int share = blockIdx.x;
  for (int i = share * n / shares + threadIdx.x; i < (share + 1LL) * n / shares; i += kThreads) {
    c[i] = a[i] + b[i];  // int offset
  }
}

__global__ void add_mirrored(const float* a, const float* b, float* c, int n) {
  __shared__ float sums[kThreads];
  const int first = blockIdx.x * kThreads, i = first + threadIdx.x, other = threadIdx.x ^ 1;
  sums[threadIdx.x] = i < n ? a[i] + b[i] : 0;
  if (first + other < n) c[first + other] = sums[other];  // large race
}

// Blocks share only what atomics touch, so no race gives these slips away.

__global__ void add_after_clearing(const float* a, const float* b, float* c, int n) {
  const int i = blockIdx.x * kThreads + threadIdx.x;
  if (i == 0) atomicExch(&c[n - 1], 0.0f);
  __syncthreads();
  if (i < n - 1) c[i] = a[i] + b[i];
  if (i == n - 1) atomicAdd(&c[i], a[i] + b[i]);
}

__global__ void add_and_finish(const float* a, const float* b, float* c, int n, int* first_sum) {
  const int i = blockIdx.x * kThreads + threadIdx.x;
  if (i == 0) atomicExch(first_sum, __float_as_int(a[0] + b[0]));
  if (0 < i && i < n) c[i] = a[i] + b[i];
  __syncthreads();
  if (i == n - 1) c[0] = __int_as_float(atomicAdd(first_sum, 0));
}

__global__ void wait_for_earlier(int* started) {
  if (blockIdx.x == 0) atomicExch(started, 1);
  while (atomicAdd(started, 0) == 0) continue;  // waits for earlier
}

__global__ void wait_for_later(int* started) {
  if (blockIdx.x == 1) atomicExch(started, 1);
  while (atomicAdd(started, 0) == 0) continue;  // waits for later
}

void launch(const float* a, const float* b, float* c, int n, cudaStream_t stream) {
  const std::string slip = std::getenv("SLIP");
  const int blocks = cuda_academy::ceil_div(n, kThreads);
  int* word;
  CUDA_CHECK(cudaMallocAsync(&word, sizeof *word, stream));
  CUDA_CHECK(cudaMemsetAsync(word, 0, sizeof *word, stream));
  if (slip == "waits for earlier") wait_for_earlier<<<2, 1, 0, stream>>>(word);
  if (slip == "waits for later") wait_for_later<<<2, 1, 0, stream>>>(word);
  if (slip == "waits in a capture") {
    CUDA_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CUDA_CHECK(cudaDeviceSynchronize());  // waits in a capture
  }

  if (slip == "capped grid") {
    add<<<min(blocks, 65535), kThreads, 0, stream>>>(a, b, c, n);
  } else if (slip == "blocks along y") {
    add<<<dim3(1, blocks), kThreads, 0, stream>>>(a, b, c, n);  // blocks along y
  } else if (slip == "int offset") {
    add_shares<<<128, kThreads, 0, stream>>>(a, b, c, n, 128);
  } else if (slip == "large path" && n > kLarge) {
    add<<<blocks, kThreads, 0, stream>>>(a, b, c, n / 4 * 4);
  } else if (slip == "large race" && n > kLarge) {
    add_mirrored<<<blocks, kThreads, 0, stream>>>(a, b, c, n);
  } else if (slip == "block 0 clears") {
    add_after_clearing<<<blocks, kThreads, 0, stream>>>(a, b, c, n);
  } else if (slip == "highest is last") {
    add_and_finish<<<blocks, kThreads, 0, stream>>>(a, b, c, n, word);
  } else {
    add<<<blocks, kThreads, 0, stream>>>(a, b, c, n);
  }
  CUDA_CHECK(cudaFreeAsync(word, stream));
}

}  // namespace sgemm
