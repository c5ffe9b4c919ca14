// The state of the simulated device: frames, warps, blocks and the running launch.
#pragma once

#include <algorithm>
#include <deque>
#include <set>
#include <tuple>
#include <unordered_map>

#include "clock.hpp"
#include "counters.hpp"
#include "events.hpp"
#include "program.hpp"

namespace sim {

// One call of a function by some lanes of a warp.
struct Frame {
  struct RegisterMarks {
    Mask marked;
    Mask detailed;  // Marked lanes that are not detailed were never assigned.
  };

  explicit Frame(Function& function);

  template <class T>
  T* lanes(u32 slot) const {
    return reinterpret_cast<T*>(registers + slot * kLanes);
  }
  bool is_wide(u32 slot) const { return function.register_bytes[slot] == 8; }
  u64 get(u32 slot, u32 lane) const {
    return is_wide(slot) ? lanes<u64>(slot)[lane] : lanes<u32>(slot)[lane];
  }
  void set(u32 slot, u32 lane, u64 value, Mark mark = 0) {
    if (is_wide(slot)) {
      lanes<u64>(slot)[lane] = value;
    } else {
      lanes<u32>(slot)[lane] = value;
    }
    set_mark(slot, lane, mark);
  }
  Mark all_bytes(u32 slot) const { return (1 << function.register_bytes[slot]) - 1; }
  Mark mark(u32 slot, u32 lane) const {
    if (!has(marks[slot].marked, lane)) return 0;
    return has(marks[slot].detailed, lane) ? details[slot * kLanes + lane] : all_bytes(slot);
  }
  void set_mark(u32 slot, u32 lane, Mark mark) {
    marks[slot].marked &= ~bit(lane);
    if (!(mark & all_bytes(slot))) return;
    marks[slot].marked |= bit(lane);
    marks[slot].detailed |= bit(lane);
    details[slot * kLanes + lane] = mark & (~kMarkBytes | all_bytes(slot));
  }

  Function& function;
  Zeroed<u32> storage;
  u32* registers;
  Zeroed<RegisterMarks> marks;
  Zeroed<Mark> details;
  Zeroed<u8> locals;
  Zeroed<Mark> local_marks;

  Frame* caller = nullptr;
  Context* context = nullptr;
  u32 return_pc = 0, depth = 0, first_local = 0;
  Mask inside = 0;
};

// Lanes that are at the same instruction and run together.
struct Group {
  enum State { kReady, kYielded, kAtBarrier, kAtExchange, kConverging };
  Mask mask;
  u32 pc;
  Frame* frame;
  State state;

  const Instruction& waits_at() const { return frame->function.code[pc - 1]; }
};

// What a thread would tell another by a release, without the cost of writing it down.
struct Fence {
  Clock known;
  u32 time = 0, warp_time = 0, block_time = 0;
};

struct ThreadOrder {
  Clock known;
  Clock seen;  // By relaxed reads; known after the next fence.
  Fence block_fence, device_fence;
};

// What releases have left at one address.
struct Published {
  Clock to_device, to_block;
  u64 block = kUnknownBlock;
};

struct AsyncCopy {
  Region* region;
  u32 offset, width, thread;
  u32 ticket;  // The commit group; once handed to an mbarrier, the time of that.
};

struct Warp {
  u32 index = 0;
  Mask alive = 0;
  Group groups[kLanes + 1];
  u32 group_count = 0;

  u32 laps = 0;         // Backward branches taken.
  bool polled = false;  // Has looked at a flag since the last lap.
  u64 changes_seen = 0;

  // Lanes that others wait for at an exchange, and those of them that have stored since.
  Mask awaited = 0, strayed = 0;
  u32 stray_site = 0;

  u32 sync_time = 0;
  ThreadOrder order[kLanes];

  std::vector<AsyncCopy> copies[kLanes];
  u32 commits[kLanes] = {}, outstanding[kLanes] = {};
  Mask copying = 0;

  u32 thread(u32 lane) const { return index * kLanes + lane; }
};

struct Barrier {
  Mask arrived[32] = {};
  bool in_use = false;
  u32 threads = 0;  // 0: the whole block.
  Who first = {};
  const Context* context = nullptr;  // With `position`, where aligned arrivals must all be.
  u32 position = 0;
  u32 votes = 0, voters = 0;
  Mark mark = 0;
  Clock known;
};

struct MemoryBarrier {
  u32 expected = 0, pending = 0, phase = 0;
  Clock gathering, completed;
  std::vector<AsyncCopy> copies_gathering, copies_completed;
};

struct Block {
  u64 index = 0;
  u32 coordinates[3] = {};
  std::vector<Warp> warps;
  std::vector<Region> shared;
  Barrier barriers[16];
  std::map<u64, u32> first_met;  // When each barrier in the source first completed.
  Who last_exit = {};
  std::vector<NamedByte> named_bytes;
  std::map<u64, MemoryBarrier> memory_barriers;
  std::unordered_map<u64, Published> published;
  u32 first_time = 0, barrier_time = 0, phase = 0;
  bool has_clocks = false, logs_stores = false;
  bool has_exits = false, missed_barrier = false;  // Some thread exited; and before a barrier.
};

struct SharedArray {
  u64 address, size;
};

struct TimeRange {
  u32 start, end;
};

constexpr u64 kNoLimit = ~0ull;

struct Store {
  u64 block, address, size;
};

struct LaunchPlan {
  u32 function, grid[3], block[3];
  u32 resident_blocks, line_count, shared_count, parameter_bytes;
  u64 dynamic_shared_bytes, total_shared_bytes, grid_workspace, trace_block, instruction_limit;
  u64 effort_limit;
  u64 first_block, stride;  // The order of the blocks, modulo their number.
  u32 backwards;            // Warps take their turns last first.
  u32 interleaved;          // A block gives way to another after an atomic or volatile access.
  const SharedArray* shared;
  const u8* parameters;
};

struct Launch {
  LaunchPlan plan = {};
  Region parameters;
  u32 thread_index[3][1024] = {};
  std::deque<Frame> frames;
  u64 blocks_done = 0, executed = 0, next_check = 0;
  u64 changes = 0;  // A loop that polls while this stands still is waiting for someone.
  u64 accesses = 0, next_traced_access = 0;
  u64 yields = 0;  // By lanes that were waiting so.
  bool stopped = false;

  // Effort is about what an unchecked launch costs us, in units of one plain instruction.
  u64 extra_effort = 0;
  u64 effort() const { return executed + extra_effort; }
  u64 exchanges = 0;  // Atomic and volatile accesses to global memory, in an unchecked launch.
  bool sampled = false;
  bool stores_final = true;  // No block that did not run could change what `stores` holds.
  std::vector<Store> stores;

  // Once out of time, the launch runs a little longer to find its outermost running loop.
  u64 stop_at = 0;
  Who loop = {};
  u64 loop_rank = ~0ull;

  struct Turn {
    u32 time;
    u64 block;
  };
  std::vector<Turn> turns;
  std::unordered_map<u64, Published> published;

  std::vector<u64> counters;
  std::unordered_map<u64, ArrayUse> arrays;
  std::vector<Request> trace;
};

struct Machine {
  EventHandler on_event = nullptr;
  // If not, nothing is counted, no value is ever marked, and no access is remembered.
  bool checked = true;
  std::vector<std::unique_ptr<Function>> functions;
  std::deque<Context> contexts;
  u32 site_count = 1;  // Site 0 is the host's.
  std::map<u64, Region> regions;
  Region* recent_regions[4] = {};
  std::vector<Region*> host_visible;

  std::vector<u8> dynamic_names;  // For each site.
  std::vector<Origin> origins{1};
  std::unordered_map<u32, u32> origin_of_site;

  // The current launch, copy or stretch of host code, and earlier work that it does not wait for.
  u32 now = 1, operation_start = 1, ordered_before = 1;
  std::vector<TimeRange> concurrent;
  std::set<std::tuple<EventKind, u32, u32, u64>> reported;
  std::unique_ptr<Launch> launch;
  Step* serving = nullptr;
  u64 ticks = 0;
};

// One instruction, run by some lanes.
struct Step {
  Machine& machine;
  Launch& launch;
  Block& block;
  Warp& warp;
  Group& group;
  Frame& frame;
  const Instruction* instruction = nullptr;
  Mask mask = 0;
  bool leave = false;  // Back to the scheduler after this instruction.
  bool pause = false;  // And on to the next warp.

  template <class T>
  const T* source(u32 i) const {
    return frame.lanes<T>(instruction->sources[i]);
  }
  u64 value(u32 i, u32 lane) const { return frame.get(instruction->sources[i], lane); }
  template <class T>
  void write(u32 i, const T* values) const {
    T* target = frame.lanes<T>(instruction->results[i]);
    if (mask == kAllLanes) {
      std::memcpy(target, values, sizeof(T) * kLanes);
      return;
    }
    const Mask active = mask;
    for (u32 lane = 0; lane < kLanes; ++lane) {
      const T old = target[lane], fresh = values[lane];
      target[lane] = active & kLaneBits.of[lane] ? fresh : old;
    }
  }
  u32 site() const { return frame.context->first_site + (instruction - &frame.function.code[0]); }
  Who who(u32 lane, u32 access = kRead) const {
    return {machine.now, site(), warp.thread(lane), access, block.index};
  }
  u64* counters() const { return &launch.counters[instruction->line * kCounters]; }

  // The step at which a parked group waits, to finish it on that group's behalf.
  Step of(Warp& other_warp, Group& other) const {
    return {machine, launch, block, other_warp, other, *other.frame, &other.waits_at(), other.mask};
  }
};

// Tells Python, once in an operation for each kind, pair of sites and `variant`.
// Returns whether this was that once.
bool report(Machine& machine, const Event& event, u64 variant = 0);

// Reports and ends the launch.
void stop(Step& step, EventKind kind);

}  // namespace sim
