// A float4 grid-stride loop, on as many blocks as fill the card.

namespace sgemm {

__global__ void add(const float* a, const float* b, float* c, int n) {
  int first = blockIdx.x * blockDim.x + threadIdx.x;
  for (int i = first; i < n / 4; i += gridDim.x * blockDim.x) {
    float4 x = ((const float4*)a)[i], y = ((const float4*)b)[i];
    ((float4*)c)[i] = {x.x + y.x, x.y + y.y, x.z + y.z, x.w + y.w};
  }
  if (first < n % 4) c[n - 1 - first] = a[n - 1 - first] + b[n - 1 - first];
}

void launch(const float* a, const float* b, float* c, int n, cudaStream_t stream) {
  int blocks, threads;
  cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, add);
  add<<<blocks, threads, 0, stream>>>(a, b, c, n);
}

}  // namespace sgemm
