// What is counted, in the order of counters.py.
#pragma once

#include "lanes.hpp"

namespace sim {

constexpr u32 kWidths = 5;

// Each counter of loads is followed by its twin for stores.
enum Counter : u32 {
  kGlobalRequests = 0,
  kGlobalSectors = kGlobalRequests + 2,
  kSharedRequests = kGlobalSectors + 2,
  kSharedWavefronts = kSharedRequests + 2,
  kSharedConflicts = kSharedWavefronts + 2,
  kWideWavefronts = kSharedConflicts + 2,
  kWideConflicts,
  kGlobalAtomics,
  kGlobalAtomicBytes,
  kSharedAtomics,
  kBarriers,
  kBranches,
  kDivergentBranches,
  kFlops,
  kTensorFlops,
  kOverlappedFlops,
  kWarpInstructions,
  kThreadInstructions,
  kBytes,  // By space (global, shared, local), direction and width.
  kCounters = kBytes + 3 * 2 * kWidths,
};

// One array's share of a launch.
struct ArrayUse {
  u64 space, id, element;
  u64 bytes[2][kWidths];
};

// One warp's access in the traced block.
struct Request {
  i64 site, warp, phase, space, id, store, width, cost, start_bank;
  i64 offsets[kLanes];
};

}  // namespace sim
