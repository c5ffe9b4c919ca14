/// What launchers share: grid arithmetic, alignment tests and scratch memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tensorcraft/core/cuda_check.hpp"

namespace tensorcraft {

/// The threads in a warp.
inline constexpr int kWarpSize = 32;

/// The mask that names every lane of a warp, for `__shfl_sync` and its relatives.
inline constexpr unsigned kFullMask = 0xffffffffu;

/// How many groups of `size` it takes to hold `count` items, in the type of `count / size`.
/// Unlike `(count + size - 1) / size`, it cannot overflow.
template <typename Count, typename Size>
__host__ __device__ constexpr auto ceil_div(Count count, Size size) {
  return count / size + (count % size != 0);
}

/// Whether every pointer is a multiple of `Bytes`. A null pointer is.
template <std::size_t Bytes, typename... T>
__host__ __device__ inline bool is_aligned(const T*... pointers) {
  return ((reinterpret_cast<std::uintptr_t>(pointers) % Bytes == 0) && ...);
}

namespace detail {

inline int current_device_id() {
  int device = 0;
  TC_CUDA_CHECK(cudaGetDevice(&device));
  return device;
}

}  // namespace detail

/// The number of multiprocessors of the current device. Cheap enough to ask before every launch.
inline int multiprocessor_count() {
  int count = 0;
  TC_CUDA_CHECK(
      cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, detail::current_device_id()));
  return count;
}

/// Temporary device memory for work on one stream. It starts unwritten.
///
/// Allocation and release take their turn in the stream, so neither waits for the device, the
/// object may go out of scope while its kernels are still queued, and a graph can capture both.
template <typename T>
class StreamScratch {
 public:
  /// Room for `size` elements, for work that is queued on `stream` while this object lives.
  StreamScratch(std::size_t size, cudaStream_t stream) : size_(size), stream_(stream) {
    TC_REQUIRE(size <= SIZE_MAX / sizeof(T), "the size in bytes overflows size_t");
    if (size > 0) TC_CUDA_CHECK(cudaMallocAsync(&data_, bytes(), stream));
  }

  // Unchecked, because a destructor must not throw.
  ~StreamScratch() {
    if (data_ != nullptr) cudaFreeAsync(data_, stream_);
  }

  StreamScratch(const StreamScratch&) = delete;
  StreamScratch& operator=(const StreamScratch&) = delete;

  /// The device pointer, aligned for any vector access. Null if the size is 0.
  T* data() const { return data_; }

  /// The number of elements.
  std::size_t size() const { return size_; }

  /// The size in bytes.
  std::size_t bytes() const { return size_ * sizeof(T); }

 private:
  T* data_ = nullptr;
  std::size_t size_;
  cudaStream_t stream_;
};

}  // namespace tensorcraft
