// Kernels work on pinned and registered host memory, and the runtime tells pointers apart.
#include <cstdio>
#include <cstdlib>

__global__ void saxpy(int n, float a, const float* x, float* y) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x)
    y[i] = a * x[i] + y[i];
}

void describe(const char* name, const void* pointer) {
  cudaPointerAttributes attributes;
  cudaPointerGetAttributes(&attributes, pointer);
  printf("%s has type %d\n", name, attributes.type);
}

int main() {
  const int n = 1024;
  cudaSetDeviceFlags(cudaDeviceMapHost);
  float *x, *y = (float*)aligned_alloc(4096, n * sizeof(float)), *d_x, *d_y, *device, *managed;
  cudaHostAlloc(&x, n * sizeof(float), cudaHostAllocMapped);
  cudaHostRegister(y, n * sizeof(float), cudaHostRegisterMapped);
  for (int i = 0; i < n; i++) x[i] = i, y[i] = 1;
  cudaHostGetDevicePointer(&d_x, x, 0);
  cudaHostGetDevicePointer(&d_y, y, 0);
  saxpy<<<2, 128>>>(n, 0.5f, d_x, d_y);
  saxpy<<<2, 128>>>(n, 2.0f, x, d_y);
  cudaDeviceSynchronize();
  printf("%g %g %g\n", y[0], y[1], y[n - 1]);
  cudaMalloc(&device, 64);
  cudaMallocManaged(&managed, 64);
  describe("pinned", x);
  describe("registered", y);
  describe("device", device + 3);
  describe("managed", managed);
  cudaHostUnregister(y);
  describe("plain", y);
  cudaFreeHost(x);
  free(y);
}
