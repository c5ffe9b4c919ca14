/// Sparse matrices in compressed sparse row (CSR) and column (CSC) form, as SciPy and cuSPARSE
/// store them.
///
/// Row `i` of a CSR matrix owns the entries from `row_ptrs[i]` up to `row_ptrs[i + 1]` of `values`
/// and `col_indices`; CSC is the same with rows and columns swapped. Indices count from 0, the
/// first pointer is 0, and there are fewer than 2^31 entries. Rows may be empty, unsorted, and hold
/// an index twice, in which case both entries count. Sums are taken in fp32.
///
/// No function waits for the device, so none can check the indices: they must be in range. An
/// output must not overlap an input.
#pragma once

#include "tensorcraft/kernels/sparse/csc.hpp"
#include "tensorcraft/kernels/sparse/spmm.hpp"
#include "tensorcraft/kernels/sparse/spmv.hpp"
