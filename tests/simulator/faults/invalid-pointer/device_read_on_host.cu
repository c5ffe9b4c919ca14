// The host reads the result through the device's pointer.
#include <cstdio>

__global__ void answer(int* out) { *out = 42; }

int main() {
  int* out;
#ifdef FIXED
  cudaMallocManaged(&out, sizeof(int));
#else
  cudaMalloc(&out, sizeof(int));
#endif
  answer<<<1, 1>>>(out);
  cudaDeviceSynchronize();
  int result = *out;  // finding: invalid-pointer
  printf("%d\n", result);
}
