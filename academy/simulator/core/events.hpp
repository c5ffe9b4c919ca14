// What the core tells Python. core.py mirrors these layouts.
#pragma once

#include "region.hpp"

namespace sim {

constexpr u64 kUnknownBlock = ~0ull;

struct Who {
  u32 time, site, thread;
  u32 access;  // An AccessKind, or kAsyncWrite.
  u64 block;
};
constexpr u32 kAsyncWrite = kAccessKinds;

struct Place {
  Space space;  // kGeneric: no array at all, and `offset` is the address.
  u32 id;
  i64 offset;
  u32 width, element;
};

enum class EventKind : u32 {
  kOutOfBounds,
  kMisaligned,  // values[0]: the alignment needed.
  kInvalidPointer,
  kRace,               // values: whether both stored the same value; their Distance.
  kUninitialized,      // `who` read it, `other` used it; values: Cause, Use, after_early_exit.
  kBarrierDivergence,  // values[0]: `who` waits alone.
  kWarpMask,           // values: the mask, the lanes that took part, and a MaskFault.
  kTimeout,            // values: blocks finished; whether `who` is at a loop.
  kUnsupported,
  kTrap,
  kStackOverflow,
  kExhausted,
  kService,   // values: the arguments; `place.id` names the service.
  kProgress,  // values: blocks finished, instructions. A non-zero answer ends the launch.
  kHostFault,
  kLeftLoop,    // `who` waits at a barrier that `other` has waited at before it exited.
  kOverflow,    // At `other`; values: the true result, its type's bits and sign, and whether the
                // true index is inside the array.
  kPadding,     // Of a pitched allocation.
  kAlias,       // `who` overwrote `other`; values: with no barrier between, the site that read it,
                // and the size of `other`'s element.
  kWhichArray,  // A question from aliases.cpp.
};

enum MaskFault : u64 { kAbsent, kOtherTile, kPassedBy };
enum class Cause : u32 { kMemory, kRegister, kShuffle };
enum class Use : u32 { kAddress, kBranch, kPrint, kHost };

struct Event {
  EventKind kind;
  Who who, other;
  Place place;
  u64 values[4];
};

using EventHandler = u64 (*)(const Event*);

// Where an unwritten value was first read.
struct Origin {
  Cause cause;
  Who who;
  Place place;
  u32 stored_sizes = 0;  // Of the array that it was read from.
  bool after_early_exit = false;
};

}  // namespace sim
