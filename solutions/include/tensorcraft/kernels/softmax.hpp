/// Softmax along the last axis.
#pragma once

#include "tensorcraft/kernels/softmax/rows.hpp"
