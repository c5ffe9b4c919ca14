// One launch for each access pattern that a picture has to get right.
// Arguments: `none` launches nothing, and `race` adds a kernel with a race.
#include <initializer_list>

namespace {

__global__ void strided(const float* in, float* out, int stride) {
  out[threadIdx.x] = 2 * in[threadIdx.x * stride];
}

__global__ void ragged(const double* in, double* out) {
  const int lane = threadIdx.x;
  if (lane % 3 == 0) {
    out[lane] = in[lane * lane];  // <b>[/b] costs $5 & $6
  }
}

template <typename Word>
__global__ void through_shared(Word* out, int stride, int sharing) {
  __shared__ Word tile[1024];
  for (int i = threadIdx.x; i < 1024; i += 32) tile[i] = out[i];
  __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x / sharing * stride];
}

__global__ void racy(float* out) {
  __shared__ float row[64];
  row[threadIdx.x] = threadIdx.x;
  out[threadIdx.x] = row[63 - threadIdx.x];
}

}  // namespace

int main(int argc, char** argv) {
  float* in;
  float* out;
  cudaMalloc(&in, 1 << 16);
  cudaMalloc(&out, 1 << 16);
  cudaMemset(in, 0, 1 << 16);
  cudaMemset(out, 0, 1 << 16);
  if (argc > 1 && argv[1][0] == 'n') return 0;
  for (int stride : {0, 1, 2, 128}) strided<<<1, 32>>>(in, out, stride);
  ragged<<<1, 32>>>(reinterpret_cast<double*>(in), reinterpret_cast<double*>(out));
  for (int stride : {0, 1, 2, 32}) through_shared<<<1, 32>>>(out, stride, 1);
  through_shared<<<1, 32>>>(reinterpret_cast<double*>(out), 2, 1);
  for (int stride : {1, 2}) through_shared<<<1, 32>>>(reinterpret_cast<float4*>(out), stride, 1);
  through_shared<<<1, 32>>>(reinterpret_cast<float4*>(out), 1, 2);
  if (argc > 1) racy<<<1, 64>>>(out);
  return cudaDeviceSynchronize();
}
