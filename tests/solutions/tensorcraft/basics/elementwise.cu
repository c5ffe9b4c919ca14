// The stub, filled in as its hints suggest.
#include "tensorcraft/core/launch.hpp"
#include "tensorcraft/memory/aligned_vector.hpp"

namespace tensorcraft::kernels {

constexpr int kThreads = 256;

// Moves N elements at a time. With N = 1 it is the plain kernel, which suits any pointer.
template <int N, typename T, typename Func>
__global__ void elementwise_kernel(const T* input, T* output, size_t n, Func func) {
  using Vector = AlignedVector<T, N>;
  const size_t thread = static_cast<size_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  const size_t threads = static_cast<size_t>(gridDim.x) * blockDim.x;
  for (size_t i = thread; i < n / N; i += threads) {
    Vector v = reinterpret_cast<const Vector*>(input)[i];
    for (int j = 0; j < N; ++j) v[j] = func(v[j]);
    reinterpret_cast<Vector*>(output)[i] = v;
  }

  const size_t leftover = n / N * N + thread;
  if (leftover < n) output[leftover] = func(input[leftover]);
}

template <typename T, typename Func>
void launch_elementwise(const T* input, T* output, size_t n, Func func, cudaStream_t stream = 0) {
  if (n == 0) return;
  // Enough blocks to fill the card several times over, however large n is.
  const size_t wanted = ceil_div(n, kThreads), most = 32 * multiprocessor_count();
  const unsigned blocks = wanted < most ? wanted : most;

  if (is_aligned<16>(input, output)) {
    elementwise_kernel<16 / sizeof(T)><<<blocks, kThreads, 0, stream>>>(input, output, n, func);
  } else {
    elementwise_kernel<1><<<blocks, kThreads, 0, stream>>>(input, output, n, func);
  }
  TC_CUDA_CHECK_LAST();
}

}  // namespace tensorcraft::kernels
