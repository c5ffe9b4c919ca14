// Keeps the start of a row in shared memory, and rounds twice, as transformers does.

#include <cstddef>

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/cuda_check.hpp"
#include "tensorcraft/kernels/reduce/block.hpp"
#include "tensorcraft/memory/aligned_vector.hpp"

namespace tensorcraft::kernels {

constexpr int kThreads = 128;
constexpr int kKept = 4096;

template <typename T, int Width>
__global__ void rmsnorm_kernel(const T* input, const T* weight, T* output, size_t cols, float eps) {
  using Vector = AlignedVector<T, Width>;
  __shared__ Vector kept[kKept / Width];
  const Vector* row = reinterpret_cast<const Vector*>(input + blockIdx.x * cols);
  float squares = 0.0f;
  for (size_t j = threadIdx.x; j < cols / Width; j += kThreads) {
    const Vector x = row[j];
    if (j < kKept / Width) kept[j] = x;
    for (int i = 0; i < Width; ++i) squares += to_float(x[i]) * to_float(x[i]);
  }
  const float scale = rsqrtf(block_reduce(squares, Sum{}) / cols + eps);
  for (size_t j = threadIdx.x; j < cols / Width; j += kThreads) {
    Vector x = j < kKept / Width ? kept[j] : row[j];
    const Vector gain = reinterpret_cast<const Vector*>(weight)[j];
    for (int i = 0; i < Width; ++i) x[i] = from_float<T>(to_float(x[i]) * scale) * gain[i];
    reinterpret_cast<Vector*>(output + blockIdx.x * cols)[j] = x;
  }
}

template <typename T>
void rmsnorm(const T* input, const T* weight, T* output, size_t batch_size, size_t hidden_size,
             float eps = 1e-6f, cudaStream_t stream = 0) {
  const auto kernel = hidden_size % 4 == 0 ? rmsnorm_kernel<T, 4> : rmsnorm_kernel<T, 1>;
  kernel<<<batch_size, kThreads, 0, stream>>>(input, weight, output, hidden_size, eps);
}

}  // namespace tensorcraft::kernels
