// The engine takes its memory from TensorCraft's pool, or from the learner's in its place.

#include "mini_inference/parts.hpp"
#ifndef MINI_INFERENCE_OWN_PART
#include "tensorcraft/memory/memory_pool.hpp"
#endif

void* mini_inference::allocate(std::size_t bytes) {
  return tensorcraft::MemoryPool::instance().allocate(bytes);
}

void mini_inference::deallocate(void* block) {
  tensorcraft::MemoryPool::instance().deallocate(block);
}
