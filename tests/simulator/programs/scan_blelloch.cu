// Work-efficient exclusive scan with padded shared memory, applied recursively to block sums.
#include <iostream>
#include <vector>

#define THREADS 64
#define ITEMS (2 * THREADS)
#define PAD(i) ((i) + ((i) >> 5))

__global__ void scanBlock(unsigned* data, unsigned* sums, int n) {
  __shared__ unsigned temp[PAD(ITEMS)];
  int t = threadIdx.x, base = blockIdx.x * ITEMS, offset = 1;
  for (int i = t; i < ITEMS; i += THREADS) temp[PAD(i)] = base + i < n ? data[base + i] : 0;
  for (int d = THREADS; d > 0; d >>= 1, offset *= 2) {
    __syncthreads();
    if (t < d) temp[PAD(offset * (2 * t + 2) - 1)] += temp[PAD(offset * (2 * t + 1) - 1)];
  }
  if (t == 0) {
    sums[blockIdx.x] = temp[PAD(ITEMS - 1)];
    temp[PAD(ITEMS - 1)] = 0;
  }
  for (int d = 1; d < ITEMS; d *= 2) {
    offset >>= 1;
    __syncthreads();
    if (t < d) {
      int a = PAD(offset * (2 * t + 1) - 1), b = PAD(offset * (2 * t + 2) - 1);
      unsigned left = temp[a];
      temp[a] = temp[b];
      temp[b] += left;
    }
  }
  __syncthreads();
  for (int i = t; i < ITEMS && base + i < n; i += THREADS) data[base + i] = temp[PAD(i)];
}

__global__ void addOffsets(unsigned* data, const unsigned* sums, int n) {
  int i = blockIdx.x * ITEMS + threadIdx.x;
  if (i < n) data[i] += sums[blockIdx.x];
}

void scan(unsigned* data, int n) {
  int blocks = (n + ITEMS - 1) / ITEMS;
  unsigned* sums;
  cudaMalloc(&sums, blocks * sizeof(unsigned));
  scanBlock<<<blocks, THREADS>>>(data, sums, n);
  if (blocks > 1) {
    scan(sums, blocks);
    addOffsets<<<blocks, ITEMS>>>(data, sums, n);
  }
  cudaFree(sums);
}

int main() {
  const int n = 17000;
  std::vector<unsigned> in(n), out(n);
  for (int i = 0; i < n; ++i) in[i] = i * 7 % 13;
  unsigned* data;
  cudaMalloc(&data, n * sizeof(unsigned));
  cudaMemcpy(data, in.data(), n * sizeof(unsigned), cudaMemcpyHostToDevice);
  scan(data, n);
  cudaMemcpy(out.data(), data, n * sizeof(unsigned), cudaMemcpyDeviceToHost);
  unsigned running = 0, wrong = 0;
  for (int i = 0; i < n; running += in[i++]) wrong += out[i] != running;
  std::cout << "wrong " << wrong << ", last " << out.back() << std::endl;
}
