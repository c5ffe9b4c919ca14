// spmv: y = A x, for a sparse matrix A in CSR form.
//
//   Row i owns the entries from row_ptrs[i] up to, but not including, row_ptrs[i + 1]. Entry e has
//   the value values[e] and is in column col_indices[e]. There is at least one row. A row may have
//   any number of entries, and an empty one gives 0. All five arrays are in device memory, and the
//   call must copy nothing to the host. The grader takes T = float. Launch on `stream`.
//
// Graded: the right answer for every matrix, with no memory fault and no race. On a GPU, at least
// 0.6 times the reference solution's speed, on rows of about 64 entries. On 512 such rows:
//
//   sectors loaded per nonzero                                at most 2

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/launch.hpp"
#include "tensorcraft/kernels/reduce.hpp"  // warp_reduce(value, Sum{})

namespace tensorcraft::kernels {

template <typename T>
void launch_spmv_csr(const T* values, const int* col_indices, const int* row_ptrs, const T* x, T* y,
                     int rows, cudaStream_t stream = 0) {
  // TODO: Launch a kernel whose neighbouring lanes read neighbouring entries.
}

}  // namespace tensorcraft::kernels
