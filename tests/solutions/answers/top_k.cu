// Radix selection with a pass for each digit, and ties taken in whatever order they arrive.

namespace hpc {

constexpr int kBits = 8;
constexpr unsigned kBins = 1 << kBits;

__device__ unsigned key_of(float score) {
  const unsigned bits = __float_as_uint(score);
  return bits & 0x80000000 ? ~bits : bits | 0x80000000;
}

__global__ void choose(const float* scores, float* values, int* indices, int cols, int k) {
  __shared__ int counts[kBins], wanted, ties, written;
  __shared__ unsigned prefix;
  const float* row = scores + static_cast<size_t>(blockIdx.x) * cols;
  if (threadIdx.x == 0) wanted = k, prefix = ties = written = 0;

  unsigned mask = 0;
  for (int shift = 32 - kBits; shift >= 0; shift -= kBits) {
    if (threadIdx.x < kBins) counts[threadIdx.x] = 0;
    __syncthreads();
    for (int i = threadIdx.x; i < cols; i += blockDim.x) {
      const unsigned key = key_of(row[i]);
      if ((key & mask) == prefix) atomicAdd(&counts[key >> shift & (kBins - 1)], 1);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
      unsigned bin = kBins - 1;
      for (; counts[bin] < wanted; --bin) wanted -= counts[bin];
      prefix |= bin << shift;
    }
    mask |= (kBins - 1) << shift;
    __syncthreads();
  }

  for (int i = threadIdx.x; i < cols; i += blockDim.x) {
    const float score = row[i];
    const unsigned key = key_of(score);
    if (key > prefix || (key == prefix && atomicAdd(&ties, 1) < wanted)) {
      const int slot = blockIdx.x * k + atomicAdd(&written, 1);
      values[slot] = score;
      indices[slot] = i;
    }
  }
}

void top_k(const float* scores, float* values, int* indices, int rows, int cols, int k,
           cudaStream_t stream) {
  choose<<<rows, 512, 0, stream>>>(scores, values, indices, cols, k);
}

}  // namespace hpc
