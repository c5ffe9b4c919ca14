// A file is read into one pinned chunk while another is being copied; then host threads each run
// a pipeline of their own.
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <thread>
#include <vector>

constexpr int kChunk = 1500;

__global__ void add(int* x, int amount) { x[blockIdx.x * blockDim.x + threadIdx.x] += amount; }

int pipeline(int amount) {
  cudaStream_t stream;
  int *pinned, *device;
  cudaStreamCreate(&stream);
  cudaMallocHost(&pinned, 3 * kChunk * sizeof(int));
  cudaMalloc(&device, 3 * kChunk * sizeof(int));
  const int zeros = open("/dev/zero", O_RDONLY);
  const long bytes = kChunk * sizeof(int);
  for (int at = 0; at < 3 * kChunk; at += kChunk) {
    if (read(zeros, pinned + at, bytes) != bytes) return -1;
    cudaMemcpyAsync(device + at, pinned + at, bytes, cudaMemcpyHostToDevice, stream);
    add<<<kChunk / 100, 100, 0, stream>>>(device + at, amount + at);
    cudaMemcpyAsync(pinned + at, device + at, bytes, cudaMemcpyDeviceToHost, stream);
  }
  cudaStreamSynchronize(stream);
  const int last = pinned[3 * kChunk - 1];
  close(zeros);
  cudaFreeHost(pinned);
  cudaFree(device);
  return last;
}

int main() {
  printf("%d\n", pipeline(7));
  int results[4];
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; ++i) threads.emplace_back([&results, i] { results[i] = pipeline(i); });
  for (std::thread& thread : threads) thread.join();
  for (int result : results) printf("%d\n", result);
}
