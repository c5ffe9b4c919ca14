// streams: this moving average is right, but its upload, kernel and download take turns. Make them
// overlap. The kernel can stay as it is.
//
//   host_in and host_out are n floats of pinned host memory, and n is at least 1. device_in and
//   device_out are n floats of device memory for you to use. Earlier work on `stream` may still be
//   using them. When `stream` has finished, host_out must be complete.
//
// Graded: the right answer, with no memory fault and no race between streams. On a GPU, at least
// 0.75 times the reference solution's speed. At n = 1,048,576:
//
//   copied bytes that are independent of some kernel          at least 70%
//   bytes copied along the longest chain of waits             at most 65%
//   times that the host waits                                 0

#include "cuda_academy/cuda_academy.hpp"

namespace hpc {

using cuda_academy::ceil_div;

constexpr int kWindow = 8;
constexpr int kThreads = 256;

// Writes out[begin] to out[end - 1]. It reads up to kWindow - 1 samples before in[begin].
__global__ void average(const float* in, float* out, int begin, int end) {
  const int i = begin + blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= end) return;
  float sum = 0.0f;
  for (int back = 0; back < kWindow && back <= i; ++back) sum += in[i - back];
  out[i] = sum / kWindow;
}

// A stream that neither waits for the default stream nor holds it up. Destroying it returns at
// once, and its work still runs.
class Stream {
 public:
  Stream() { CUDA_CHECK(cudaStreamCreateWithFlags(&handle_, cudaStreamNonBlocking)); }
  ~Stream() { cudaStreamDestroy(handle_); }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  operator cudaStream_t() const { return handle_; }

 private:
  cudaStream_t handle_ = nullptr;
};

void smooth(const float* host_in, float* host_out, float* device_in, float* device_out, int n,
            cudaStream_t stream) {
  // TODO: Do this a chunk at a time, on more than one stream, with events where order matters.
  const size_t bytes = n * sizeof(float);
  CUDA_CHECK(cudaMemcpyAsync(device_in, host_in, bytes, cudaMemcpyHostToDevice, stream));
  average<<<ceil_div(n, kThreads), kThreads, 0, stream>>>(device_in, device_out, 0, n);
  CUDA_CHECK(cudaGetLastError());
  CUDA_CHECK(cudaMemcpyAsync(host_out, device_out, bytes, cudaMemcpyDeviceToHost, stream));
}

}  // namespace hpc
