/// GEMM with fused epilogues, and quantisation.
#pragma once

#include "tensorcraft/kernels/fusion/quantize.hpp"
#include "tensorcraft/kernels/gemm/fused.hpp"
