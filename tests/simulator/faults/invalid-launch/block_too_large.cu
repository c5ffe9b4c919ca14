// Each side of the block is allowed, but their product is not.
#include <cstdio>

__global__ void fill(int* image, int width) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  image[y * width + x] = x + y;
}

int main() {
  int last, *image;
  cudaMalloc(&image, 64 * 64 * sizeof(int));
  cudaMemset(image, 0, 64 * 64 * sizeof(int));
#ifdef FIXED
  dim3 block(16, 16);
#else
  dim3 block(64, 64);
#endif
  dim3 grid(64 / block.x, 64 / block.y);
  fill<<<grid, block>>>(image, 64);  // finding: invalid-launch
  cudaMemcpy(&last, image + 64 * 64 - 1, sizeof last, cudaMemcpyDeviceToHost);
  printf("%d\n", last);
}
