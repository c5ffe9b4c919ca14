// Captures a fork and a join into a graph, then replays it.
#include <cstdio>

__global__ void add(int* x, int amount) { x[threadIdx.x] += amount + threadIdx.x; }
__global__ void multiply(const int* a, const int* b, int* c) {
  c[threadIdx.x] += a[threadIdx.x] * b[threadIdx.x];
}

int main() {
  const int n = 64, bytes = n * sizeof(int);
  int *a, *b, *c, *host;
  for (int** p : {&a, &b, &c}) {
    cudaMalloc(p, bytes);
    cudaMemset(*p, 0, bytes);
  }
  cudaMallocHost(&host, bytes);
  cudaStream_t trunk, side;
  cudaEvent_t fork, join;
  cudaStreamCreate(&trunk);
  cudaStreamCreate(&side);
  cudaEventCreate(&fork);
  cudaEventCreate(&join);

  cudaGraph_t graph;
  cudaStreamCaptureStatus status;
  cudaStreamBeginCapture(trunk, cudaStreamCaptureModeGlobal);
  cudaMemsetAsync(c, 0, bytes, trunk);
  cudaEventRecord(fork, trunk);
  cudaStreamWaitEvent(side, fork);
  add<<<1, n, 0, trunk>>>(a, 1);
  add<<<1, n, 0, side>>>(b, 10);
  cudaStreamIsCapturing(side, &status);
  cudaEventRecord(join, side);
  cudaStreamWaitEvent(trunk, join);
  multiply<<<1, n, 0, trunk>>>(a, b, c);
  cudaMemcpyAsync(host, c, bytes, cudaMemcpyDeviceToHost, trunk);
  cudaStreamEndCapture(trunk, &graph);
  size_t nodes = 0;
  cudaGraphGetNodes(graph, nullptr, &nodes);
  printf("side stream captured %d, %zu nodes\n", status == cudaStreamCaptureStatusActive, nodes);

  cudaGraphExec_t exec;
  cudaGraphInstantiate(&exec, graph);
  cudaGraphDestroy(graph);
  for (int replay = 0; replay < 3; ++replay) {
    cudaGraphLaunch(exec, trunk);
    cudaStreamSynchronize(trunk);
    printf("%d %d\n", host[0], host[n - 1]);
  }
  cudaGraphExecDestroy(exec);
}
