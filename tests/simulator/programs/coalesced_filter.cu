// Stream compaction with one atomic per group of converged threads.
#include <cooperative_groups.h>

#include <algorithm>
#include <cstdio>
#include <vector>

using namespace cooperative_groups;

__device__ int reserve(int* counter) {
  coalesced_group active = coalesced_threads();
  int first;
  if (active.thread_rank() == 0) first = atomicAdd(counter, active.size());
  return active.shfl(first, 0) + active.thread_rank();
}

__device__ bool is_prime(int n) {
  for (int d = 2; d * d <= n; ++d)
    if (n % d == 0) return false;
  return n > 1;
}

__global__ void primes(int* out, int* count, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n && is_prime(i)) out[reserve(count)] = i;
}

int main() {
  const int n = 5000;
  int *out, *count, found;
  cudaMalloc(&out, n * sizeof(int));
  cudaMalloc(&count, sizeof(int));
  cudaMemset(count, 0, sizeof(int));
  primes<<<(n + 127) / 128, 128>>>(out, count, n);
  cudaMemcpy(&found, count, sizeof(int), cudaMemcpyDeviceToHost);
  std::vector<int> host(found);
  cudaMemcpy(host.data(), out, found * sizeof(int), cudaMemcpyDeviceToHost);
  std::sort(host.begin(), host.end());
  printf("%d primes: %d, %d, ..., %d, ..., %d\n", found, host[0], host[1], host[99], host.back());
}
