/// Two-dimensional convolutions, with the layouts and conventions of PyTorch's `conv2d`.
///
/// Images are dense NCHW. The filter is not flipped, padding is zeros on all four sides, and an
/// output plane has `P = (H + 2 * padding - R) / stride + 1` rows and, likewise, `Q` columns.
/// Sums are taken in fp32. An output must not overlap an input.
///
/// A call throws if a size or padding is negative, a stride or filter size is below 1, the filter
/// is larger than the padded image, or one padded plane or one filter has 2^31 elements or more.
/// Whole tensors may be larger than that.
#pragma once

#include "tensorcraft/kernels/conv2d/direct.hpp"
#include "tensorcraft/kernels/conv2d/im2col.hpp"
#include "tensorcraft/kernels/conv2d/separable.hpp"
