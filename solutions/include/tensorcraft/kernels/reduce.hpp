/// Reductions: `warp_reduce` and `block_reduce` for use inside kernels, and `reduce_sum`.
#pragma once

#include "tensorcraft/kernels/reduce/block.hpp"
