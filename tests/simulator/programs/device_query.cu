// Prints the properties and occupancies that every card since Ampere's A100 agrees on.
#include <cstdio>
#include <cstring>

__global__ void scale(float* x) { x[threadIdx.x] *= 2; }

__global__ void __launch_bounds__(256) reverse(float* x) {
  __shared__ float tile[256];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = tile[255 - threadIdx.x];
}

int main() {
  int count = 0, device = -1, value = 0;
  cudaGetDeviceCount(&count);
  cudaSetDevice(0);
  cudaGetDevice(&device);
  cudaDeviceProp p;
  cudaGetDeviceProperties(&p, device);
  printf("found %d, device %d, named %d, Ampere or newer %d\n", count > 0, device,
         strlen(p.name) > 0, p.major >= 8);
  printf("warp %d, threads per block %d, per SM %d\n", p.warpSize, p.maxThreadsPerBlock,
         p.maxThreadsPerMultiProcessor);
  printf("block %d x %d x %d\n", p.maxThreadsDim[0], p.maxThreadsDim[1], p.maxThreadsDim[2]);
  printf("grid %d x %d x %d\n", p.maxGridSize[0], p.maxGridSize[1], p.maxGridSize[2]);
  printf("shared %zu, constant %zu, registers %d\n", p.sharedMemPerBlock, p.totalConstMem,
         p.regsPerBlock);
  printf("unified %d, managed %d, mapping %d\n", p.unifiedAddressing, p.managedMemory,
         p.canMapHostMemory);
  cudaDeviceGetAttribute(&value, cudaDevAttrMultiProcessorCount, device);
  printf("SM counts agree %d\n", value > 0 && value == p.multiProcessorCount);
  cudaRuntimeGetVersion(&value);
  printf("runtime matches its header %d\n", value == CUDART_VERSION);
  size_t free, total;
  cudaMemGetInfo(&free, &total);
  printf("memory adds up %d\n", free > 0 && free <= total && total == p.totalGlobalMem);
  cudaFuncAttributes attributes;
  cudaFuncGetAttributes(&attributes, reverse);
  printf("reverse: shared %zu, at most %d threads\n", attributes.sharedSizeBytes,
         attributes.maxThreadsPerBlock);
  for (int threads : {32, 96, 256, 1024}) {
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&value, scale, threads, 0);
    printf("%d threads: %d blocks per SM\n", threads, value);
  }
  int grid, block;
  cudaOccupancyMaxPotentialBlockSize(&grid, &block, scale);
  printf("suggested block %d, blocks per SM %d\n", block, grid / p.multiProcessorCount);
}
