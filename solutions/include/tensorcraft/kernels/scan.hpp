/// Prefix sums: `warp_inclusive_scan` and `block_exclusive_scan` for use inside kernels, and
/// `exclusive_scan`.
#pragma once

#include "tensorcraft/kernels/scan/block.hpp"
