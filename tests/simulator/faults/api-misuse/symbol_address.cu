// cudaMemcpyToSymbol takes the variable itself, not its address.
#include <cstdio>

__constant__ float gain;

__global__ void show() { printf("%g\n", gain); }

int main() {
  float value = 2.5f;
#ifdef FIXED
  cudaMemcpyToSymbol(gain, &value, sizeof value);
#else
  cudaMemcpyToSymbol(&gain, &value, sizeof value);  // finding: api-misuse
#endif
  show<<<1, 1>>>();
  cudaDeviceSynchronize();
}
