// The functions that Python calls share one machine.
#pragma once

#include "machine.hpp"

#define SIM_API extern "C" __attribute__((visibility("default")))

namespace sim {

extern Machine* machine;

// Lifts the protection that keeps the host off memory which a kernel may still be using.
void unguard_host_memory();

}  // namespace sim
