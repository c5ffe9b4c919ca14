// Breadth-first search over a CSR graph, one launch per level.
#include <cstdio>
#include <vector>

__global__ void expand(const int* __restrict__ starts, const int* __restrict__ edges, int* level,
                       const int* frontier, int size, int* next, int* next_size, int depth) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= size) return;
  int v = frontier[i];
  for (int e = __ldg(&starts[v]); e < __ldg(&starts[v + 1]); ++e)
    if (atomicCAS(&level[edges[e]], -1, depth) == -1) next[atomicAdd(next_size, 1)] = edges[e];
}

int* upload(const std::vector<int>& host) {
  int* device;
  cudaMalloc(&device, host.size() * sizeof(int));
  cudaMemcpy(device, host.data(), host.size() * sizeof(int), cudaMemcpyHostToDevice);
  return device;
}

int main() {
  const int n = 2000;
  std::vector<int> row_starts{0}, columns, levels(n, -1);
  for (int v = 0; v < n; ++v) {
    for (int k = 0; k < 2 + v % 4; ++k) columns.push_back((v * (k + 2) + 7 * k + 1) % n);
    row_starts.push_back(columns.size());
  }
  levels[0] = 0;
  int *starts = upload(row_starts), *edges = upload(columns), *level = upload(levels);
  int *queues[2], *count = upload({0});
  for (auto& queue : queues) cudaMalloc(&queue, n * sizeof(int));
  cudaMemset(queues[1], 0, sizeof(int));
  for (int depth = 1, size = 1; size > 0; ++depth) {
    cudaMemset(count, 0, sizeof(int));
    expand<<<(size + 63) / 64, 64>>>(starts, edges, level, queues[depth % 2], size,
                                     queues[1 - depth % 2], count, depth);
    cudaMemcpy(&size, count, sizeof(int), cudaMemcpyDeviceToHost);
    printf("depth %d: %d vertices\n", depth, size);
  }
}
