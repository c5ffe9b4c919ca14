// Atomics that the card lacks, built from compare-and-swap loops that start from a plain read.
#include <cstdio>

__device__ void atomic_max(float* address, float value) {
  int* bits = reinterpret_cast<int*>(address);
  int seen = *bits, assumed;
  do {
    assumed = seen;
    seen = atomicCAS(bits, assumed, __float_as_int(fmaxf(value, __int_as_float(assumed))));
  } while (seen != assumed);
}

__global__ void extremes(float* largest, unsigned* distance) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomic_max(largest, i * 37 % 101 - 0.5f);
  atomicAdd(distance, __vsadu4(i * 0x01030507u, 0x80FF0040u) + __vabsdiffs4(i * 0x11u, 0xF0u));
}

int main() {
  float* largest;
  unsigned* distance;
  cudaMallocManaged(&largest, sizeof(float));
  cudaMallocManaged(&distance, sizeof(unsigned));
  *largest = -1000;
  *distance = 0;
  extremes<<<3, 70>>>(largest, distance);
  cudaDeviceSynchronize();
  printf("%.1f %u\n", *largest, *distance);
}
