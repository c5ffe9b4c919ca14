// Temporary buffers come from the stream's pool; one is freed on another stream.
#include <cstdio>

__global__ void first_row(long long* row) { row[0] = 1; }

__global__ void next_row(const long long* above, long long* row, int n) {
  int k = threadIdx.x;
  row[k] = (k > 0 ? above[k - 1] : 0) + (k < n ? above[k] : 0);
}

int main() {
  cudaStream_t stream, reader;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&reader, cudaStreamNonBlocking);
  long long *above, *row, host[41];
  cudaMallocAsync(&above, sizeof(long long), stream);
  first_row<<<1, 1, 0, stream>>>(above);
  for (int n = 1; n <= 40; ++n) {
    cudaMallocAsync(&row, (n + 1) * sizeof(long long), stream);
    next_row<<<1, n + 1, 0, stream>>>(above, row, n);
    cudaFreeAsync(above, stream);
    above = row;
  }
  cudaEvent_t ready;
  cudaEventCreate(&ready);
  cudaEventRecord(ready, stream);
  cudaStreamWaitEvent(reader, ready);
  cudaMemcpyAsync(host, row, sizeof host, cudaMemcpyDeviceToHost, reader);
  cudaFreeAsync(row, reader);
  printf("%s\n", cudaGetErrorString(cudaStreamSynchronize(reader)));
  for (int k = 0; k <= 40; k += 10) printf("40 choose %d = %lld\n", k, host[k]);
}
