// The functions that Python calls share one machine.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "machine.hpp"

#define SIM_API extern "C" __attribute__((visibility("default")))

namespace sim {

extern Machine* machine;

// The whole pages that hold some bytes.
struct Pages {
  u64 start, size;

  Pages(u64 address, u64 bytes) : start(address / getpagesize() * getpagesize()) {
    size = (address + bytes - start + getpagesize() - 1) / getpagesize() * getpagesize();
  }
  void* pointer() const { return reinterpret_cast<void*>(start); }
  bool hold(u64 address) const { return address - start < size; }
  void protect(int access) const { mprotect(pointer(), size, access); }
};

// Lifts the protection that keeps the host off memory which a kernel may still be using.
void unguard_host_memory();

}  // namespace sim
