/// The geometry of a window that slides over an image, which every convolution shares.
#pragma once

#include <climits>
#include <cstddef>

#include "tensorcraft/core/cuda_check.hpp"

namespace tensorcraft::kernels::detail {

// An R x S window over an H x W image, which stops in P x Q places.
struct ConvWindow {
  int H, W, R, S, stride_h, stride_w, pad_h, pad_w, P, Q;

  // Where the window of output row p, or column q, begins. In the padding this is negative.
  __device__ int top(int p) const { return p * stride_h - pad_h; }
  __device__ int left(int q) const { return q * stride_w - pad_w; }

  // As unsigned, a negative index is huge, so one comparison tests both ends.
  __device__ bool in_image(int row, int col) const {
    return static_cast<unsigned>(row) < static_cast<unsigned>(H) &&
           static_cast<unsigned>(col) < static_cast<unsigned>(W);
  }
};

// Checks the sizes, so that kernels can index within a plane or a filter with an int.
inline ConvWindow conv_window(int H, int W, int R, int S, int stride_h, int stride_w, int pad_h,
                              int pad_w) {
  TC_REQUIRE(H >= 0 && W >= 0, "H and W must not be negative");
  TC_REQUIRE(R >= 1 && S >= 1, "R and S must be at least 1");
  TC_REQUIRE(stride_h >= 1 && stride_w >= 1, "the stride must be at least 1");
  TC_REQUIRE(pad_h >= 0 && pad_w >= 0, "the padding must not be negative");
  const long long height = H + 2LL * pad_h;
  const long long width = W + 2LL * pad_w;
  TC_REQUIRE(R <= height && S <= width, "the filter is larger than the padded image");
  TC_REQUIRE(height <= INT_MAX / width, "a padded plane must have fewer than 2^31 elements");
  const int P = static_cast<int>((height - R) / stride_h + 1);
  const int Q = static_cast<int>((width - S) / stride_w + 1);
  return {H, W, R, S, stride_h, stride_w, pad_h, pad_w, P, Q};
}

// The blocks of a one-dimensional grid that has `groups` of them for each tile.
inline unsigned conv_grid(std::size_t tiles, std::size_t groups = 1) {
  TC_REQUIRE(tiles <= INT_MAX / groups, "the tensor needs more blocks than a grid can have");
  return static_cast<unsigned>(tiles * groups);
}

}  // namespace tensorcraft::kernels::detail
