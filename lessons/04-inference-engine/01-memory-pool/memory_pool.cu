// memory-pool: cache device memory, so that a program in its steady state never calls cudaMalloc.
//
//   Each block is one cudaMalloc of its own. One thread and one device are enough here.
//
// Graded: what the comments below promise, with no two blocks in use overlapping. A program then
// replaces each of 8 buffers 40 times, with sizes that vary by 5% either way:
//
//   calls of cudaMalloc, for the 320 requests                 at most 40
//   most memory held, over the memory in use                  at most 4

#include <cstddef>
#include <map>

#include "tensorcraft/core/cuda_check.hpp"

namespace tensorcraft {

class MemoryPool {
 public:
  static MemoryPool& instance() {
    static MemoryPool pool;
    return pool;
  }

  // At least `bytes` of device memory, or null for 0.
  void* allocate(std::size_t bytes) {
    if (bytes == 0) return nullptr;
    // TODO: Hand out a cached block if one fits, and remember that the block is in use.
    void* block = nullptr;
    TC_CUDA_CHECK(cudaMalloc(&block, bytes));
    return block;
  }

  // Takes a block back into the cache. Null is ignored. Any other pointer that is not in use is a
  // std::runtime_error, which TC_REQUIRE(condition, "message") throws.
  void deallocate(void* ptr) {
    // TODO: Keep the block instead.
    TC_CUDA_CHECK(cudaFree(ptr));
  }

  // Frees cached blocks until at most `max_cached_bytes` are left, and no further. Blocks in use
  // stay valid.
  void trim(std::size_t max_cached_bytes = 0) {
    // TODO
  }

  void clear() { trim(0); }

 private:
  // TODO: Which blocks are in use, which are cached, and how large is each?
};

}  // namespace tensorcraft
