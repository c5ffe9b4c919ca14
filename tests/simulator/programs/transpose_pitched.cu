// A tiled transpose between pitched allocations.
#include <cstdio>

const int TILE_DIM = 32, BLOCK_ROWS = 8, W = 75, H = 50;

__global__ void transpose(float* out, size_t outPitch, const float* in, size_t inPitch) {
  __shared__ float tile[TILE_DIM][TILE_DIM + 1];
  int x = blockIdx.x * TILE_DIM + threadIdx.x, y = blockIdx.y * TILE_DIM + threadIdx.y;
  for (int j = 0; j < TILE_DIM; j += BLOCK_ROWS)
    if (x < W && y + j < H)
      tile[threadIdx.y + j][threadIdx.x] = ((const float*)((const char*)in + (y + j) * inPitch))[x];
  __syncthreads();
  x = blockIdx.y * TILE_DIM + threadIdx.x;
  y = blockIdx.x * TILE_DIM + threadIdx.y;
  for (int j = 0; j < TILE_DIM; j += BLOCK_ROWS)
    if (x < H && y + j < W)
      ((float*)((char*)out + (y + j) * outPitch))[x] = tile[threadIdx.x][threadIdx.y + j];
}

int main() {
  static float a[H][W], b[W][H];
  for (int y = 0; y < H; y++)
    for (int x = 0; x < W; x++) a[y][x] = y * 100 + x;
  float *in, *out;
  size_t inPitch, outPitch;
  cudaMallocPitch(&in, &inPitch, sizeof a[0], H);
  cudaMallocPitch(&out, &outPitch, sizeof b[0], W);
  cudaMemset2D(out, outPitch, 0, sizeof b[0], W);
  cudaMemcpy2D(in, inPitch, a, sizeof a[0], sizeof a[0], H, cudaMemcpyHostToDevice);
  transpose<<<dim3(3, 2), dim3(TILE_DIM, BLOCK_ROWS)>>>(out, outPitch, in, inPitch);
  cudaMemcpy2D(b, sizeof b[0], out, outPitch, sizeof b[0], W, cudaMemcpyDeviceToHost);
  int wrong = 0;
  for (int y = 0; y < H; y++)
    for (int x = 0; x < W; x++) wrong += a[y][x] != b[x][y];
  printf("padded %d, wrong %d, corner %g\n", inPitch > sizeof a[0], wrong, b[W - 1][H - 1]);
  cudaFree(in);
  cudaFree(out);
}
