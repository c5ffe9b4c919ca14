// csr-to-csc: store a sparse matrix by columns, and multiply such a matrix by a vector. Each
// function is graded on its own inputs.
//
//   The matrix is rows x cols, both at least 1, and has nnz entries, which may be 0. No two are at
//   the same place. CSR is as in spmv. In CSC, column j owns the entries from col_ptrs[j] up to
//   col_ptrs[j + 1], so there are cols + 1 pointers, and its row indices must be in rising order.
//
//   launch_spmv_csc overwrites y with A x. The grader takes T = float. Launch on `stream`, and
//   copy nothing to the host.
//
// Graded: the right answer for every matrix, with no memory fault and no race. On a GPU, at least
// 0.6 times the reference solution's speed, on columns of about 16 entries.

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/launch.hpp"   // StreamScratch<int> scratch(size, stream); scratch.data()
#include "tensorcraft/kernels/scan.hpp"  // exclusive_scan(input, output, n, stream)

namespace tensorcraft::kernels {

template <typename T>
void csr_to_csc(const T* csr_values, const int* csr_col_indices, const int* csr_row_ptrs,
                T* csc_values, int* csc_row_indices, int* csc_col_ptrs, int rows, int cols, int nnz,
                cudaStream_t stream = 0) {
  // TODO: Count, scan, scatter, and put each column in order.
}

template <typename T>
void launch_spmv_csc(const T* values, const int* row_indices, const int* col_ptrs, const T* x, T* y,
                     int rows, int cols, cudaStream_t stream = 0) {
  // TODO: Add each column, times its element of x, to y.
}

}  // namespace tensorcraft::kernels
