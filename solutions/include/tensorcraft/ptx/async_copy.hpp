/// Asynchronous copies from global to shared memory: PTX's `cp.async`. Before sm_80 there is no
/// such instruction, and each copy has finished when its call returns.
#pragma once

#include <cuda_runtime.h>

namespace tensorcraft::ptx {

// PTX names a place in shared memory by a 32-bit offset, not by a pointer.
__device__ inline unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

/// Starts a copy of 4, 8 or 16 aligned bytes. Unless `inside`, it writes zeros and does not read
/// `from`, so a tile can hang over the edge of its matrix without a branch.
template <int kBytes>
__device__ inline void copy_async(void* to, const void* from, bool inside) {
  static_assert(kBytes == 4 || kBytes == 8 || kBytes == 16);
#if __CUDA_ARCH__ >= 800
  const int bytes_read = inside ? kBytes : 0;
  if constexpr (kBytes == 16) {
    // .cg goes past the L1 cache, which would only hold a second copy. It exists for 16 bytes
    // alone.
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(bytes_read));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(to)),
                 "l"(from), "n"(kBytes), "r"(bytes_read));
  }
#else
  struct alignas(kBytes) Words {
    unsigned words[kBytes / 4];
  };
  Words value = {};
  if (inside) value = *static_cast<const Words*>(from);
  *static_cast<Words*>(to) = value;
#endif
}

/// Closes a batch of this thread's copies. An empty batch counts too.
__device__ inline void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits for all but this thread's `kPending` latest batches. Other threads' copies need a barrier
/// too.
template <int kPending>
__device__ inline void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

}  // namespace tensorcraft::ptx
