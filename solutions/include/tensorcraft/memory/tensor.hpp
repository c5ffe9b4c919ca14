/// An array in device memory that knows its shape and frees itself.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

#include "tensorcraft/core/launch.hpp"

namespace tensorcraft {

namespace detail {

template <typename T>
__global__ void fill_tensor(T* data, size_t n, T value) {
  const size_t i = static_cast<size_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < n) data[i] = value;
}

}  // namespace detail

/// A contiguous, row-major array on the current device, and the only owner of its memory.
///
/// It can be moved, which costs no device work, but not copied: `clone()` spells that cost out. A
/// tensor that was moved from has no memory, no axes and size 0, and may be assigned to again.
/// Construction and destruction call `cudaMalloc` and `cudaFree`, so keep them out of inner loops
/// and graph captures.
template <typename T>
class Tensor {
 public:
  /// Allocates, and leaves the values unwritten. As in PyTorch, an axis may have length 0, and a
  /// shape with no axes holds one element. Throws if the memory cannot be had.
  explicit Tensor(const std::vector<size_t>& shape) : shape_(shape), strides_(shape.size()) {
    size_ = 1;
    for (size_t axis = shape.size(); axis-- > 0;) {
      strides_[axis] = size_;
      // A product that wrapped round would allocate a small array for a huge shape.
      TC_REQUIRE(size_ == 0 || shape[axis] <= SIZE_MAX / sizeof(T) / size_,
                 "the size in bytes overflows size_t");
      size_ *= shape[axis];
    }
    // Last, because the destructor does not run if a constructor throws.
    if (size_ > 0) TC_CUDA_CHECK(cudaMalloc(&data_, bytes()));
  }

  /// The same, from a list: `Tensor<float> matrix{3, 4};`.
  Tensor(std::initializer_list<size_t> shape) : Tensor(std::vector<size_t>(shape)) {}

  // Unchecked, because a destructor must not throw. cudaFree accepts a null pointer.
  ~Tensor() { cudaFree(data_); }

  // Two owners would free the same memory twice.
  Tensor(const Tensor&) = delete;
  Tensor& operator=(const Tensor&) = delete;

  /// Takes over the memory of `other`.
  Tensor(Tensor&& other) noexcept { swap(other); }

  /// Frees this tensor's memory and takes over that of `other`.
  Tensor& operator=(Tensor&& other) noexcept {
    // What we held ends up in `taken`, whose destructor frees it. If `other` is this very tensor,
    // its memory goes out and comes back.
    Tensor taken(std::move(other));
    swap(taken);
    return *this;
  }

  /// The device pointer. Null if the size is 0.
  T* data() { return data_; }

  /// The device pointer. Null if the size is 0.
  const T* data() const { return data_; }

  /// The number of elements.
  size_t size() const { return size_; }

  /// The size in bytes.
  size_t bytes() const { return size_ * sizeof(T); }

  /// The length of each axis.
  const std::vector<size_t>& shape() const { return shape_; }

  /// The step along each axis, in elements as in PyTorch, not in bytes as in NumPy.
  const std::vector<size_t>& strides() const { return strides_; }

  /// The number of axes.
  size_t ndim() const { return shape_.size(); }

  /// Copies `size()` elements from the host after the work on `stream`, and waits for them.
  void copy_from_host(const T* host_data, cudaStream_t stream = 0) {
    copy_and_wait(data_, host_data, cudaMemcpyHostToDevice, stream);
  }

  /// Copies `size()` elements to the host after the work on `stream`, and waits for them.
  void copy_to_host(T* host_data, cudaStream_t stream = 0) const {
    copy_and_wait(host_data, data_, cudaMemcpyDeviceToHost, stream);
  }

  /// `copy_to_host` into a new vector.
  std::vector<T> to_host(cudaStream_t stream = 0) const {
    std::vector<T> values(size_);
    copy_to_host(values.data(), stream);
    return values;
  }

  /// Sets every element to `value`, on `stream`, without waiting.
  void fill(T value, cudaStream_t stream = 0) {
    constexpr int kThreads = 256;
    if (size_ == 0) return;
    detail::fill_tensor<<<ceil_div(size_, kThreads), kThreads, 0, stream>>>(data_, size_, value);
    TC_CUDA_CHECK_LAST();
  }

  /// Sets every byte to 0, on `stream`, without waiting.
  void zero(cudaStream_t stream = 0) {
    if (size_ > 0) TC_CUDA_CHECK(cudaMemsetAsync(data_, 0, bytes(), stream));
  }

  /// A tensor with the same shape and values, and memory of its own. The values are copied on
  /// `stream`, without waiting.
  Tensor clone(cudaStream_t stream = 0) const {
    // Not Tensor(shape_) at once: a moved-from tensor has no axes, yet no element either.
    if (size_ == 0 && shape_.empty()) return Tensor(std::vector<size_t>{0});
    Tensor copy(shape_);
    if (size_ > 0) {
      TC_CUDA_CHECK(cudaMemcpyAsync(copy.data_, data_, bytes(), cudaMemcpyDeviceToDevice, stream));
    }
    return copy;
  }

 private:
  void swap(Tensor& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(shape_, other.shape_);
    std::swap(strides_, other.strides_);
  }

  void copy_and_wait(T* to, const T* from, cudaMemcpyKind kind, cudaStream_t stream) const {
    if (size_ == 0) return;
    TC_REQUIRE(to != nullptr && from != nullptr, "the host pointer is null");
    TC_CUDA_CHECK(cudaMemcpyAsync(to, from, bytes(), kind, stream));
    TC_CUDA_CHECK(cudaStreamSynchronize(stream));
  }

  T* data_ = nullptr;
  size_t size_ = 0;
  std::vector<size_t> shape_;
  std::vector<size_t> strides_;
};

}  // namespace tensorcraft
