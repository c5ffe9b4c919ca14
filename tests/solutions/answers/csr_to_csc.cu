// Count, scan, scatter with atomics, and then, if RANK, move each entry to its place by rank.
// A block has WARPS warps.
#include "tensorcraft/core/launch.hpp"
#include "tensorcraft/kernels/scan.hpp"

namespace tensorcraft::kernels {

// A warp for each row or column. `visit` gets its number and one of its entries.
template <typename Visit>
__global__ void walk(const int* ptrs, int count, Visit visit) {
  const int owner = blockIdx.x * WARPS + threadIdx.x / 32;
  if (owner >= count) return;
  for (int i = ptrs[owner] + threadIdx.x % 32; i < ptrs[owner + 1]; i += 32) visit(owner, i);
}

template <typename Visit>
void for_entries(const int* ptrs, int count, cudaStream_t stream, Visit visit) {
  walk<<<ceil_div(count, WARPS), 32 * WARPS, 0, stream>>>(ptrs, count, visit);
}

template <typename T>
void csr_to_csc(const T* values, const int* col_indices, const int* row_ptrs, T* csc_values,
                int* row_indices, int* col_ptrs, int rows, int cols, int nnz, cudaStream_t stream) {
  const StreamScratch<int> ints(cols + nnz, stream);
  const StreamScratch<T> floats(nnz, stream);
  int *cursors = ints.data(), *loose_rows = cursors + cols;
  T* loose_values = floats.data();
  cudaMemsetAsync(col_ptrs, 0, (cols + 1) * sizeof(int), stream);
  for_entries(row_ptrs, rows, stream,
              [=] __device__(int, int i) { atomicAdd(&col_ptrs[col_indices[i]], 1); });
  exclusive_scan(col_ptrs, col_ptrs, cols + 1, stream);
  cudaMemcpyAsync(cursors, col_ptrs, cols * sizeof(int), cudaMemcpyDeviceToDevice, stream);
  for_entries(row_ptrs, rows, stream, [=] __device__(int row, int i) {
    const int place = atomicAdd(&cursors[col_indices[i]], 1);
    loose_rows[place] = row;
    loose_values[place] = values[i];
  });
  for_entries(col_ptrs, cols, stream, [=] __device__(int col, int i) {
    const int begin = col_ptrs[col], end = col_ptrs[col + 1];
    int place = RANK ? begin : i;
    for (int j = begin; RANK && j < end; ++j) place += loose_rows[j] < loose_rows[i];
    row_indices[place] = loose_rows[i];
    csc_values[place] = loose_values[i];
  });
}

template <typename T>
void launch_spmv_csc(const T* values, const int* row_indices, const int* col_ptrs, const T* x, T* y,
                     int rows, int cols, cudaStream_t stream) {
  cudaMemsetAsync(y, 0, rows * sizeof(T), stream);
  for_entries(col_ptrs, cols, stream, [=] __device__(int col, int i) {
    atomicAdd(&y[row_indices[i]], values[i] * x[col]);
  });
}

}  // namespace tensorcraft::kernels
