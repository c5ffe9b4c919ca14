/// A cache of device memory, so that a program in its steady state never calls `cudaMalloc`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

#include "tensorcraft/core/cuda_check.hpp"

namespace tensorcraft {

/// Keeps the blocks that are given back, and hands them out again. Any thread may call it, and each
/// device has blocks of its own.
///
/// The pool knows nothing of streams, and `deallocate` does not wait for the device. A block may be
/// given back while kernels that use it are queued only if its next user is on the same stream.
class MemoryPool {
 public:
  /// The one pool of the process.
  static MemoryPool& instance() {
    // It frees nothing at exit, when the CUDA runtime may be gone already.
    static MemoryPool pool;
    return pool;
  }

  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;

  /// At least `bytes` of unwritten memory on the current device, aligned to 256 bytes; null for 0.
  /// If the device is full, the cache is emptied for a second try. Throws if that fails too.
  void* allocate(std::size_t bytes) {
    if (bytes == 0) return nullptr;
    TC_REQUIRE(bytes <= SIZE_MAX / 2, "no device has that much memory");
    int device = 0;
    TC_CUDA_CHECK(cudaGetDevice(&device));
    const Kind kind{size_class(bytes), device};

    const std::lock_guard<std::mutex> lock(mutex_);
    void* block = nullptr;
    if (const auto found = cached_.find(kind); found != cached_.end()) {
      block = found->second;
      forget(found);
    } else if (cudaMalloc(&block, kind.first) != cudaSuccess) {
      cudaGetLastError();
      free_down_to(0);
      TC_CUDA_CHECK(cudaMalloc(&block, kind.first));
    }
    in_use_.emplace(block, kind);
    return block;
  }

  /// Takes a block back into the cache. Null is ignored. Throws for any other pointer that is not
  /// in use, such as one that was given back already.
  void deallocate(void* ptr) {
    if (ptr == nullptr) return;
    const std::lock_guard<std::mutex> lock(mutex_);
    const auto found = in_use_.find(ptr);
    TC_REQUIRE(found != in_use_.end(), "the pointer is not a block in use from this pool");
    cached_.emplace(found->second, ptr);
    cached_bytes_ += found->second.first;
    in_use_.erase(found);
  }

  /// Frees every cached block. Blocks in use stay valid.
  void clear() { trim(0); }

  /// Frees cached blocks, the largest first, until at most `max_cached_bytes` are left.
  void trim(std::size_t max_cached_bytes = 0) {
    const std::lock_guard<std::mutex> lock(mutex_);
    free_down_to(max_cached_bytes);
  }

  /// The size of the blocks that wait for a user.
  std::size_t cached_bytes() const {
    const std::lock_guard<std::mutex> lock(mutex_);
    return cached_bytes_;
  }

 private:
  // Size and device. Blocks of one kind can stand in for one another.
  using Kind = std::pair<std::size_t, int>;
  using Cache = std::multimap<Kind, void*>;

  MemoryPool() = default;

  // Requests seldom repeat exactly, so they are rounded up: to one of four sizes in each doubling
  // (1024, 1280, 1536, 1792, 2048, 2560, ...), which wastes less than a fifth of a large block.
  static std::size_t size_class(std::size_t bytes) {
    std::size_t step = 256;
    while (8 * step < bytes) step *= 2;
    return (bytes + step - 1) / step * step;
  }

  void forget(Cache::iterator block) {
    cached_bytes_ -= block->first.first;
    cached_.erase(block);
  }

  void free_down_to(std::size_t max_cached_bytes) {
    while (cached_bytes_ > max_cached_bytes) {
      const auto largest = --cached_.end();
      void* const block = largest->second;
      forget(largest);
      TC_CUDA_CHECK(cudaFree(block));
    }
  }

  mutable std::mutex mutex_;
  std::map<void*, Kind> in_use_;
  Cache cached_;
  std::size_t cached_bytes_ = 0;
};

}  // namespace tensorcraft
