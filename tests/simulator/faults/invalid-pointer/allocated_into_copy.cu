// The helper allocates into its own copy of the pointer, so the kernel gets null.
#include <cstdio>

#ifdef FIXED
void allocate(int*& p, int n) { cudaMalloc(&p, n * sizeof(int)); }
#else
void allocate(int* p, int n) { cudaMalloc(&p, n * sizeof(int)); }
#endif

__global__ void iota(int* out) {
  out[threadIdx.x] = threadIdx.x;  // finding: invalid-pointer
}

int main() {
  int* out = nullptr;
  allocate(out, 32);
  iota<<<1, 32>>>(out);
  printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
}
