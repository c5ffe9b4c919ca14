// Block barriers and mbarriers.
#include "access.hpp"
#include "marks.hpp"
#include "scheduler.hpp"
#include "table.hpp"

namespace sim {
namespace {

// `Instruction::mode` of a block barrier.
enum BarrierMode : u32 { kAligned = 1, kArriveOnly = 2, kCount = 4, kAll = 8, kAny = 16 };

u32 barrier_number(const Step& step) { return step.value(0, first_lane(step.mask)) % 16; }

// A thread that exits before it first comes to a barrier has returned early. One that exits after
// that, while others come to the barrier again, has left their loop.
void check_loop(const Step& waiter) {
  Block& block = waiter.block;
  const u32 position = waiter.instruction->position;
  u32& first_met = block.first_met[u64(waiter.frame.context->first_site) << 32 |
                                   (position ? position : ~waiter.site())];
  if (first_met < block.first_time) first_met = block.barrier_time;
  if (block.last_exit.time < first_met) return;
  report(waiter.machine,
         {EventKind::kLeftLoop, waiter.who(first_lane(waiter.mask)), block.last_exit, {}, {}});
}

void complete(const Step& step, Barrier& barrier, bool whole_block) {
  Block& block = step.block;
  if (whole_block) sync_block(step.machine, block);
  for (Warp& warp : block.warps) {
    for (Group* group = warp.groups; group != warp.groups + warp.group_count; ++group) {
      if (group->state != Group::kAtBarrier) continue;
      const Step waiter = step.of(warp, *group);
      if (&block.barriers[barrier_number(waiter)] != &barrier) continue;
      group->state = Group::kReady;
      if (whole_block && step.machine.checked) check_loop(waiter);
      if (!whole_block) learn(block, warp, group->mask, barrier.known);
      if (!waiter.instruction->result_count) continue;
      const u32 mode = waiter.instruction->mode;
      const bool verdict = mode & kAll ? barrier.votes == barrier.voters : barrier.votes != 0;
      for (u32 lane : Lanes{group->mask}) {
        waiter.frame.set(waiter.instruction->results[0], lane,
                         mode & kCount ? barrier.votes : -u32(verdict), barrier.mark);
      }
    }
  }
  barrier = {};
}

// A counted barrier counts whole warps, as the card does.
void complete_if_met(const Step& step, Barrier& barrier) {
  u32 threads = 0;
  bool everyone = true;
  for (const Warp& warp : step.block.warps) {
    const bool all_here = !(warp.alive & ~barrier.arrived[warp.index]);
    everyone &= all_here;
    if (all_here && barrier.arrived[warp.index]) threads += kLanes;
  }
  if (everyone || (barrier.threads && threads >= barrier.threads)) {
    complete(step, barrier, !barrier.threads);
  }
}

void check_position(const Step& step, Barrier& barrier) {
  const Instruction& instruction = *step.instruction;
  if (!(instruction.mode & kAligned) || barrier.threads || !instruction.position) return;
  if (!barrier.context) {
    barrier.context = step.frame.context;
    barrier.position = instruction.position;
    barrier.first = step.who(first_lane(step.mask));
  } else if (barrier.context != step.frame.context || barrier.position != instruction.position) {
    report(step.machine,
           {EventKind::kBarrierDivergence, barrier.first, step.who(first_lane(step.mask)), {}, {}});
  }
}

// Sources: the barrier's number, the thread count (0 for all), and a reduction's predicate.
void run_barrier(Step& step) {
  const Instruction& instruction = *step.instruction;
  Barrier& barrier = step.block.barriers[barrier_number(step)];
  barrier.in_use = true;
  barrier.threads = step.value(1, first_lane(step.mask));
  barrier.arrived[step.warp.index] |= step.mask;
  check_position(step, barrier);
  ++step.counters()[kBarriers];
  if (barrier.threads) barrier.known.join(knowledge(step, step.mask));
  for (u32 lane : Lanes{instruction.result_count ? step.mask : 0}) {
    ++barrier.voters;
    barrier.votes += step.value(2, lane) != 0;
    const Mark mark = read_mark(step, instruction.sources[2], lane);
    if (mark) barrier.mark = mark | kMarkBytes;
  }
  if (!(instruction.mode & kArriveOnly)) {
    step.group.state = Group::kAtBarrier;
    step.leave = true;
  }
  complete_if_met(step, barrier);
}

// Touches the mbarrier's eight bytes, so that a bad address or a use that races with its
// initialisation is found, and then calls `action` for each set of lanes that share one.
template <class Action>
void for_each_mbarrier(Step& step, Action action) {
  Access access(step, 1);
  access.aim(step, 0, step.instruction->offset);
  access.counted = false;
  Payload payload{};
  if (access.order == Order::kWeak) {
    store(step, access, payload);
  } else {
    load(step, access, payload);
    if (const Mask marked = payload.marked & access.mask) {
      const u32 lane = first_lane(marked);
      report_use(step.machine, merged(payload.mark[0][lane], payload.mark[1][lane]), Use::kBranch,
                 step.who(lane));
    }
  }
  for (Mask rest = access.mask; rest;) {
    const u64 address = access.address[first_lane(rest)];
    const Mask lanes =
        rest & lanes_where([&](u32 lane) { return access.address[lane] == address; });
    rest &= ~lanes;
    action(step.block.memory_barriers[address], lanes);
  }
}

void run_mbarrier_init(Step& step) {
  for_each_mbarrier(step, [&](MemoryBarrier& barrier, Mask lanes) {
    barrier.expected = barrier.pending = step.value(1, first_lane(lanes));
    barrier.phase = 0;
    barrier.gathering = barrier.completed = {};
  });
}

void arrive(Step& step, MemoryBarrier& barrier, u32 arrivals) {
  barrier.pending -= arrivals;
  if (barrier.pending) return;
  ++barrier.phase;
  ++step.launch.changes;
  barrier.pending = barrier.expected;
  barrier.completed.join(barrier.gathering);
  auto& copies = barrier.copies_gathering;
  barrier.copies_completed.insert(barrier.copies_completed.end(), copies.begin(), copies.end());
  copies.clear();
}

// Sources: the address, the number of arrivals, and by how many to lower later phases' count.
// The token has the phase in its upper half and the pending count in its lower.
void run_mbarrier_arrive(Step& step) {
  for_each_mbarrier(step, [&](MemoryBarrier& barrier, Mask lanes) {
    barrier.gathering.join(knowledge(step, lanes));
    for (u32 lane : Lanes{lanes}) {
      step.frame.set(step.instruction->results[0], lane,
                     u64(barrier.phase) << 32 | barrier.pending);
      barrier.expected -= step.value(2, lane);
      arrive(step, barrier, step.value(1, lane));
    }
  });
}

// The thread's copies so far land for whoever sees this phase complete.
void run_mbarrier_track_copies(Step& step) {
  for_each_mbarrier(step, [&](MemoryBarrier& barrier, Mask lanes) {
    const u32 time = step.machine.now;
    barrier.gathering.join(knowledge(step, lanes));
    for (u32 lane : Lanes{lanes}) {
      for (AsyncCopy& copy : step.warp.copies[lane]) {
        copy.ticket = time;
        barrier.copies_gathering.push_back(copy);
      }
      step.warp.copies[lane].clear();
      if (const u32 arrivals = step.value(1, lane)) arrive(step, barrier, arrivals);
    }
  });
}

template <bool kByParity>
void run_mbarrier_test(Step& step) {
  step.warp.polled = true;
  for_each_mbarrier(step, [&](MemoryBarrier& barrier, Mask lanes) {
    Mask done = 0;
    for (u32 lane : Lanes{lanes}) {
      const u64 asked = step.value(1, lane);
      if (kByParity ? (barrier.phase ^ asked) & 1 : barrier.phase != asked >> 32) done |= bit(lane);
      step.frame.set(step.instruction->results[0], lane, -u32(has(done, lane)));
    }
    if (!done) return;
    learn(step.block, step.warp, done, barrier.completed);
    for (const AsyncCopy& copy : barrier.copies_completed) land_copy(step.block, copy, copy.ticket);
    barrier.copies_completed.clear();
  });
}

}  // namespace

void release_barriers(const Step& step) {
  for (Barrier& barrier : step.block.barriers) {
    if (barrier.in_use) complete_if_met(step, barrier);
  }
}

void break_barrier_deadlock(const Step& step) {
  Event event{EventKind::kBarrierDivergence, step.who(first_lane(step.mask)), {}, {}, {true}};
  for (Warp& warp : step.block.warps) {
    for (Group* group = warp.groups; group != warp.groups + warp.group_count; ++group) {
      const Step other = step.of(warp, *group);
      if (!event.values[0] || barrier_number(other) == barrier_number(step)) continue;
      event.other = other.who(first_lane(other.mask));
      event.values[0] = false;
    }
  }
  report(step.machine, event);
  for (Barrier& barrier : step.block.barriers) {
    if (barrier.in_use) complete(step, barrier, true);
  }
}

void add_barrier_operations(Table& t) {
  t.add("barrier", "", run_barrier, Spread::kOwn);
  t.add("mbarrier.init", "", run_mbarrier_init, Spread::kOwn);
  t.add("mbarrier.arrive", "", run_mbarrier_arrive, Spread::kOwn);
  t.add("mbarrier.track_copies", "", run_mbarrier_track_copies, Spread::kOwn);
  t.add("mbarrier.test", "", run_mbarrier_test<false>, Spread::kOwn);
  t.add("mbarrier.test.parity", "", run_mbarrier_test<true>, Spread::kOwn);
}

}  // namespace sim
