/// Converting a CSR matrix to CSC, and multiplying a CSC matrix by a vector.
#pragma once

#include <type_traits>

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/core/launch.hpp"
#include "tensorcraft/kernels/scan.hpp"

namespace tensorcraft::kernels {
namespace detail::csc {

// The conversion is a sort of the entries by column. They start in row order, so a stable sort
// leaves each column's rows sorted too.
//
// Count, scan and scatter sort in one round, but atomics hand out the places in a different order
// on each run. To be stable, every tile of entries needs its own counter for every key, which is
// affordable for a digit and not for a column. So there is a round for each digit, lowest first.

inline constexpr int kDigitBits = 5;
inline constexpr int kRadix = 1 << kDigitBits;
static_assert(kRadix == kWarpSize, "each lane looks after one digit");
inline constexpr int kThreads = 128;
inline constexpr int kWarps = kThreads / kWarpSize;
inline constexpr int kTile = 512;  // The entries of one warp.

// An entry on its way. It travels whole, which spares a gather at the end. With no bytes left
// over as padding, the compiler moves it in one access.
struct alignas(16) Entry {
  int col, row;
  float value;
  int unused;
};

__device__ inline int digit_of(const Entry& entry, int shift) {
  return entry.col >> shift & (kRadix - 1);
}

__device__ inline size_t thread_index() { return size_t{blockIdx.x} * kThreads + threadIdx.x; }

// The first index below `size` where `holds`, which is false and then true. `size` if none.
template <typename Predicate>
__device__ int first_where(int size, Predicate holds) {
  int low = 0;
  for (int high = size; low < high;) {
    const int middle = low + (high - low) / 2;
    if (holds(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

template <typename T>
__global__ void pack(const T* values, const int* col_indices, const int* row_ptrs, Entry* entries,
                     int rows, size_t nnz) {
  const size_t i = thread_index();
  if (i >= nnz) return;
  const int row = first_where(rows, [&](int r) { return row_ptrs[r + 1] > static_cast<int>(i); });
  entries[i] = {col_indices[i], row, to_float(values[i]), 0};
}

// Counts are laid out digit by digit, and tile by tile within a digit. That is the order of the
// output, so one scan turns each count into the place where those entries begin.
template <int kTileSize>
__global__ void count_digits(const Entry* __restrict__ entries, int* __restrict__ counts,
                             size_t nnz, int shift) {
  __shared__ int counters[kWarps][kRadix];
  int* count = counters[threadIdx.x / kWarpSize];
  const int lane = threadIdx.x % kWarpSize;
  const size_t tile = thread_index() / kWarpSize;
  const size_t tiles = ceil_div(nnz, kTileSize);
  if (tile >= tiles) return;

  count[lane] = 0;
  __syncwarp();
#pragma unroll
  for (int step = 0; step < kTileSize / kWarpSize; ++step) {
    const size_t i = tile * kTileSize + step * kWarpSize + lane;
    if (i < nnz) atomicAdd(&count[digit_of(entries[i], shift)], 1);
  }
  __syncwarp();
  counts[lane * tiles + tile] = count[lane];
}

// Single entries, scattered, would each write half a sector. So a warp first sorts its tile in
// shared memory, and then writes each digit's entries as one run.
template <int kTileSize>
__global__ void scatter_by_digit(const Entry* __restrict__ entries, const int* __restrict__ starts,
                                 Entry* __restrict__ sorted, size_t nnz, int shift) {
  __shared__ Entry stages[kWarps][kTileSize];
  __shared__ int cursors[kWarps][kRadix];
  Entry* staged = stages[threadIdx.x / kWarpSize];
  int* next = cursors[threadIdx.x / kWarpSize];
  const int lane = threadIdx.x % kWarpSize;
  const size_t tile = thread_index() / kWarpSize;
  const size_t tiles = ceil_div(nnz, kTileSize);
  if (tile >= tiles) return;
  const int size = static_cast<int>(min(nnz - tile * kTileSize, size_t{kTileSize}));

  // The steps below must take turns, so all of their loads are started first.
  constexpr int kSteps = kTileSize / kWarpSize;
  Entry held[kSteps];
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    held[step] = entries[tile * kTileSize + min(step * kWarpSize + lane, size - 1)];
  }

  const size_t slot = lane * tiles + tile;
  const int start = starts[slot];
  const int count = (slot + 1 < kRadix * tiles ? starts[slot + 1] : static_cast<int>(nnz)) - start;
  const int start_in_tile = warp_inclusive_scan(count) - count;
  next[lane] = start_in_tile;
  __syncwarp();

#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const bool exists = step * kWarpSize + lane < size;
    const int digit = digit_of(held[step], shift);
    // Lanes with the same digit line up in lane order, which is what keeps the sort stable.
    const unsigned peers = __match_any_sync(kFullMask, exists ? digit : -1);
    const int ahead = __popc(peers & ((1u << lane) - 1));
    if (exists) staged[next[digit] + ahead] = held[step];
    __syncwarp();
    if (exists && ahead == 0) next[digit] += __popc(peers);
    __syncwarp();
  }

  for (int first = 0; first < size; first += kWarpSize) {
    const int i = first + lane;
    const Entry entry = staged[min(i, size - 1)];
    const int distance = __shfl_sync(kFullMask, start - start_in_tile, digit_of(entry, shift));
    if (i < size) sorted[i + distance] = entry;
  }
}

template <typename T>
__global__ void unpack(const Entry* __restrict__ entries, T* values, int* row_indices,
                       int* col_ptrs, int cols, int nnz) {
  const size_t i = thread_index();
  if (i < static_cast<size_t>(nnz)) {
    const Entry entry = entries[i];
    values[i] = from_float<T>(entry.value);
    row_indices[i] = entry.row;
  }
  if (i <= static_cast<size_t>(cols)) {
    col_ptrs[i] = first_where(nnz, [&](int e) { return entries[e].col >= static_cast<int>(i); });
  }
}

// Columns of one matrix add to the same rows, so the sums have to be atomic.
template <typename T>
__global__ void scatter_columns(const T* values, const int* row_indices, const int* col_ptrs,
                                const T* x, float* sums, size_t cols) {
  const size_t col = thread_index() / kWarpSize;
  if (col >= cols) return;
  const float factor = to_float(x[col]);
  const unsigned end = col_ptrs[col + 1];
  for (unsigned i = col_ptrs[col] + threadIdx.x % kWarpSize; i < end; i += kWarpSize) {
    atomicAdd(&sums[row_indices[i]], to_float(values[i]) * factor);
  }
}

template <typename T>
__global__ void narrow(const float* sums, T* y, size_t rows) {
  if (thread_index() < rows) y[thread_index()] = from_float<T>(sums[thread_index()]);
}

template <typename... Parameters, typename... Arguments>
void launch(void (*kernel)(Parameters...), size_t threads, cudaStream_t stream,
            Arguments... arguments) {
  if (threads == 0) return;
  kernel<<<static_cast<unsigned>(ceil_div(threads, kThreads)), kThreads, 0, stream>>>(arguments...);
  TC_CUDA_CHECK_LAST();
}

}  // namespace detail::csc

/// Converts a CSR matrix with `nnz` entries to CSC. `csc_col_ptrs` gets `cols + 1` pointers.
///
/// Each column's row indices come out sorted, as from SciPy and cuSPARSE, and entries at the same
/// place keep their order, so the result is the same on every run. Read as CSR, it is the
/// transpose. Takes about 33 bytes of scratch memory per entry from `cudaMallocAsync`.
template <typename T>
void csr_to_csc(const T* csr_values, const int* csr_col_indices, const int* csr_row_ptrs,
                T* csc_values, int* csc_row_indices, int* csc_col_ptrs, int rows, int cols, int nnz,
                cudaStream_t stream = 0) {
  namespace op = detail::csc;
  TC_REQUIRE(rows >= 0 && cols >= 0 && nnz >= 0, "rows, cols and nnz must not be negative");
  TC_REQUIRE(nnz == 0 || (rows > 0 && cols > 0), "a matrix with entries needs rows and columns");
  const bool has_arrays =
      csr_values && csr_col_indices && csr_row_ptrs && csc_values && csc_row_indices;
  TC_REQUIRE(csc_col_ptrs && (has_arrays || nnz == 0), "an array is null");

  const size_t size = nnz;
  const size_t tiles = ceil_div(size, op::kTile);
  const StreamScratch<op::Entry> buffers(2 * size, stream);
  const StreamScratch<int> counts(tiles * op::kRadix, stream);
  const auto buffer = [&](int round) { return buffers.data() + round % 2 * size; };

  op::launch(op::pack<T>, size, stream, csr_values, csr_col_indices, csr_row_ptrs, buffer(0), rows,
             size);
  int round = 0;
  for (int digits_left = cols - 1; digits_left > 0; digits_left >>= op::kDigitBits, ++round) {
    const int shift = round * op::kDigitBits;
    op::launch(op::count_digits<op::kTile>, tiles * kWarpSize, stream, buffer(round), counts.data(),
               size, shift);
    exclusive_scan(counts.data(), counts.data(), counts.size(), stream);
    op::launch(op::scatter_by_digit<op::kTile>, tiles * kWarpSize, stream, buffer(round),
               counts.data(), buffer(round + 1), size, shift);
  }
  op::launch(op::unpack<T>, nnz > cols ? size : cols + size_t{1}, stream, buffer(round), csc_values,
             csc_row_indices, csc_col_ptrs, cols, nnz);
}

/// `y = A x` for a CSC matrix `A` `[rows, cols]`. A row with no entries gives 0.
///
/// The sums are atomic, so their last bits may differ between runs, and one warp takes each column,
/// however long. `launch_spmv_csr` has neither drawback. The 16-bit types take `rows` floats of
/// scratch memory from `cudaMallocAsync`.
template <typename T>
void launch_spmv_csc(const T* values, const int* row_indices, const int* col_ptrs, const T* x, T* y,
                     int rows, int cols, cudaStream_t stream = 0) {
  namespace op = detail::csc;
  TC_REQUIRE(rows >= 0 && cols >= 0, "rows and cols must not be negative");
  if (rows == 0) return;
  TC_REQUIRE(y && ((col_ptrs && x) || cols == 0), "an array is null");

  const auto sum_into = [&](float* sums) {
    TC_CUDA_CHECK(cudaMemsetAsync(sums, 0, rows * sizeof(float), stream));
    op::launch(op::scatter_columns<T>, static_cast<size_t>(cols) * kWarpSize, stream, values,
               row_indices, col_ptrs, x, sums, cols);
  };
  if constexpr (std::is_same_v<T, float>) {
    sum_into(y);
  } else {
    const StreamScratch<float> sums(rows, stream);
    sum_into(sums.data());
    op::launch(op::narrow<T>, rows, stream, sums.data(), y, rows);
  }
}

}  // namespace tensorcraft::kernels
