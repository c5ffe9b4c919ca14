// Arrays that are given back when they go out of scope. They start unwritten.
#pragma once

#include "cuda_academy/cuda_academy.hpp"
#include "mini_inference/parts.hpp"

namespace mini_inference {

// Device memory from the pool.
template <typename T>
class PooledArray {
 public:
  explicit PooledArray(std::size_t size)
      : data_(static_cast<T*>(allocate(size * sizeof(T)))), size_(size) {}
  ~PooledArray() { deallocate(data_); }
  PooledArray(const PooledArray&) = delete;
  PooledArray& operator=(const PooledArray&) = delete;

  T* data() const { return data_; }
  std::size_t size() const { return size_; }

 private:
  T* data_;
  std::size_t size_;
};

// Pinned host memory, which a copy in a graph reads or writes afresh at each replay.
template <typename T>
class PinnedArray {
 public:
  explicit PinnedArray(std::size_t size) { CUDA_CHECK(cudaMallocHost(&data_, size * sizeof(T))); }
  ~PinnedArray() { cudaFreeHost(data_); }
  PinnedArray(const PinnedArray&) = delete;
  PinnedArray& operator=(const PinnedArray&) = delete;

  T* data() const { return data_; }

 private:
  T* data_ = nullptr;
};

}  // namespace mini_inference
