/// Layer normalisation, RMS normalisation, and batch normalisation for inference.
#pragma once

#include "tensorcraft/kernels/normalization/batchnorm.hpp"
#include "tensorcraft/kernels/normalization/layernorm.hpp"
#include "tensorcraft/kernels/normalization/rmsnorm.hpp"
