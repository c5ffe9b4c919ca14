// Powers of two, as the hints have it.

#include <map>

#include "tensorcraft/core/cuda_check.hpp"

namespace tensorcraft {

struct MemoryPool {
  static MemoryPool& instance() {
    static MemoryPool pool;
    return pool;
  }

  void* allocate(std::size_t bytes) {
    if (bytes == 0) return nullptr;
    std::size_t size = 1;
    while (size < bytes) size *= 2;
    void* block = nullptr;
    if (const auto found = cached.find(size); found != cached.end()) {
      block = found->second;
      cached_bytes -= size;
      cached.erase(found);
    } else {
      TC_CUDA_CHECK(cudaMalloc(&block, size));
    }
    in_use[block] = size;
    return block;
  }

  void deallocate(void* ptr) {
    if (ptr == nullptr) return;
    TC_REQUIRE(in_use.count(ptr), "not in use");
    cached.emplace(in_use[ptr], ptr);
    cached_bytes += in_use[ptr];
    in_use.erase(ptr);
  }

  void trim(std::size_t limit = 0) {
    for (; cached_bytes > limit; cached.erase(cached.begin())) {
      cudaFree(cached.begin()->second);
      cached_bytes -= cached.begin()->first;
    }
  }

  void clear() { trim(); }

  std::map<void*, std::size_t> in_use;
  std::multimap<std::size_t, void*> cached;
  std::size_t cached_bytes = 0;
};

}  // namespace tensorcraft
