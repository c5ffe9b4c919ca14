// The stub, filled in as its hints suggest.
#include <cuda_fp8.h>

#include <cstdint>

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/launch.hpp"
#include "tensorcraft/memory/aligned_vector.hpp"

namespace tensorcraft::kernels {

template <int N, typename T, typename Q, typename Func>
__global__ void convert_kernel(const T* input, Q* output, size_t n, Func func) {
  const size_t thread = static_cast<size_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (thread < n / N) {
    const auto from = reinterpret_cast<const AlignedVector<T, N>*>(input)[thread];
    AlignedVector<Q, N> to;
    for (int j = 0; j < N; ++j) to[j] = func(from[j]);
    reinterpret_cast<AlignedVector<Q, N>*>(output)[thread] = to;
  }
  const size_t leftover = n / N * N + thread;
  if (leftover < n) output[leftover] = func(input[leftover]);
}

template <typename T, typename Q, typename Func>
void convert(const T* input, Q* output, size_t n, Func func, cudaStream_t stream) {
  if (is_aligned<16>(input) && is_aligned<4>(output)) {
    convert_kernel<4><<<ceil_div(n, 1024), 256, 0, stream>>>(input, output, n, func);
  } else {
    convert_kernel<1><<<ceil_div(n, 256), 256, 0, stream>>>(input, output, n, func);
  }
}

template <typename T>
void quantize_int8(const T* input, int8_t* output, float scale, int8_t zero_point, size_t n,
                   cudaStream_t stream = 0) {
  convert(
      input, output, n,
      [=] __device__(T x) {
        return static_cast<int8_t>(
            fminf(fmaxf(rintf(x * (1 / scale)) + zero_point, -128.0f), 127.0f));
      },
      stream);
}

template <typename T>
void quantize_fp8(const T* input, __nv_fp8_e4m3* output, float scale, size_t n,
                  cudaStream_t stream = 0) {
  convert(input, output, n, [=] __device__(T x) { return __nv_fp8_e4m3(x / scale); }, stream);
}

}  // namespace tensorcraft::kernels
