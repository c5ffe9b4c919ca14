/// A bias vector of any of the library's element types.
#pragma once

#include "tensorcraft/core/convert.hpp"

namespace tensorcraft::kernels::detail::matmul {

// The public epilogues are not templates, so the element type travels with the pointer.
class Bias {
 public:
  Bias(const float* values) : floats_(values) {}
  Bias(const __half* values) : halves_(values) {}
  Bias(const __nv_bfloat16* values) : bfloats_(values) {}

  // A null pointer reads as zeros.
  __device__ float operator[](int col) const {
    if (floats_) return floats_[col];
    if (halves_) return to_float(halves_[col]);
    return bfloats_ ? to_float(bfloats_[col]) : 0.0f;
  }

 private:
  const float* floats_ = nullptr;
  const __half* halves_ = nullptr;
  const __nv_bfloat16* bfloats_ = nullptr;
};

}  // namespace tensorcraft::kernels::detail::matmul
