// Chunks overlap on three streams; a fourth waits for their events before it adds them up.
#include <cstdio>

__global__ void square(int* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= x[i];
}

__global__ void total(const int* x, int n, unsigned long long* sum) {
  unsigned long long mine = 0;
  for (int i = threadIdx.x; i < n; i += blockDim.x) mine += x[i];
  atomicAdd(sum, mine);
}

void CUDART_CB report(void* sum) { printf("sum %llu\n", *static_cast<unsigned long long*>(sum)); }

int main() {
  const int chunk = 1000, n = 3 * chunk;
  int *host, *x;
  unsigned long long *sum, *host_sum;
  cudaMallocHost(&host, n * sizeof(int));
  cudaMallocHost(&host_sum, sizeof *host_sum);
  cudaMalloc(&x, n * sizeof(int));
  cudaMalloc(&sum, sizeof *sum);
  for (int i = 0; i < n; ++i) host[i] = i;
  cudaStream_t workers[3], joiner;
  cudaEvent_t start, stop, done[3];
  cudaStreamCreateWithFlags(&joiner, cudaStreamNonBlocking);
  cudaEventCreate(&start);
  cudaEventCreate(&stop);
  cudaEventRecord(start, joiner);
  cudaMemsetAsync(sum, 0, sizeof *sum, joiner);
  for (int s = 0; s < 3; ++s) {
    cudaStreamCreate(&workers[s]);
    cudaEventCreateWithFlags(&done[s], cudaEventDisableTiming);
    cudaMemcpyAsync(x + s * chunk, host + s * chunk, chunk * sizeof(int), cudaMemcpyHostToDevice,
                    workers[s]);
    square<<<4, 256, 0, workers[s]>>>(x + s * chunk, chunk);
    cudaEventRecord(done[s], workers[s]);
    cudaMemcpyAsync(host + s * chunk, x + s * chunk, chunk * sizeof(int), cudaMemcpyDeviceToHost,
                    workers[s]);
    cudaStreamWaitEvent(joiner, done[s]);
  }
  total<<<1, 128, 0, joiner>>>(x, n, sum);
  cudaMemcpyAsync(host_sum, sum, sizeof *sum, cudaMemcpyDeviceToHost, joiner);
  cudaLaunchHostFunc(joiner, report, host_sum);
  cudaEventRecord(stop, joiner);
  cudaEventSynchronize(stop);
  float ms = -1;
  cudaEventElapsedTime(&ms, start, stop);
  printf("timed %d, %s\n", ms >= 0, cudaGetErrorName(cudaEventQuery(stop)));
  for (int s = 0; s < 3; ++s) {
    while (cudaStreamQuery(workers[s]) == cudaErrorNotReady) continue;
    printf("chunk %d ends with %d\n", s, host[(s + 1) * chunk - 1]);
    cudaStreamDestroy(workers[s]);
    cudaEventDestroy(done[s]);
  }
  cudaFreeHost(host);
}
