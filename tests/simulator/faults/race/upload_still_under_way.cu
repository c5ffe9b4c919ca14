// A cudaMemcpy from pageable memory returns once the data is staged, and a non-blocking stream does
// not wait for the rest.
#include <cstdio>
#include <vector>

constexpr int kCount = 1 << 18;

__global__ void take_last(const int* x, int* y) {
  *y = x[kCount - 1];  // finding: race
}

int main() {
  std::vector<int> host(kCount, 7);
  int last, *x, *y;
  cudaMalloc(&x, kCount * sizeof(int));
  cudaMalloc(&y, sizeof last);
  cudaStream_t stream;
#ifdef FIXED
  cudaStreamCreate(&stream);
#else
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
#endif
  cudaMemcpy(x, host.data(), kCount * sizeof(int), cudaMemcpyHostToDevice);  // related
  take_last<<<1, 1, 0, stream>>>(x, y);
  cudaStreamSynchronize(stream);
  cudaMemcpy(&last, y, sizeof last, cudaMemcpyDeviceToHost);
  printf("%d\n", last);
}
