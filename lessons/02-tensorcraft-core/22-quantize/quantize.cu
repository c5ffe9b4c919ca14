// quantize: floats to one byte each, in two formats.
//
//   int8:  clamp(round(x / scale) + zero_point, -128, 127)
//   FP8:   the e4m3 number nearest to x / scale, and +-448 for anything beyond
//
//   Ties round to even. Inputs may be huge or infinite, but not NaN; scale is positive. The grader
//   takes T = float. n is from 1 to 2^30. Either pointer may be a slice of a larger array:
//   `input_offset=1` in a report means input[1:]. Launch on `stream`.
//
// Graded: exact outputs at every size and alignment, with no memory fault and no race. On a GPU, at
// least 0.7 times the reference solution's speed. At n = 32768, aligned, over both functions:
//
//   bytes per global access                                   at least 8

#include <cuda_fp8.h>

#include <cstdint>

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/launch.hpp"
#include "tensorcraft/memory/aligned_vector.hpp"

namespace tensorcraft::kernels {

template <typename T>
void quantize_int8(const T* input, int8_t* output, float scale, int8_t zero_point, size_t n,
                   cudaStream_t stream = 0) {
  // TODO
}

template <typename T>
void quantize_fp8(const T* input, __nv_fp8_e4m3* output, float scale, size_t n,
                  cudaStream_t stream = 0) {
  // TODO
}

}  // namespace tensorcraft::kernels
