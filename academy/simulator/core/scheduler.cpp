#include "scheduler.hpp"

#include <random>

#include "dispatch.hpp"
#include "marks.hpp"
#include "table.hpp"

namespace sim {
namespace {

constexpr u32 kLapsPerTurn = 256;
constexpr u32 kLapsBeforeYield = 64 * kLapsPerTurn;
constexpr u32 kWaitingRoundsPerTurn = 4;
constexpr u64 kInstructionsPerCheck = 1 << 20;
constexpr u64 kInstructionsToFindLoop = 1 << 18;
constexpr u32 kLastTime = kInFlight - (1 << 28);

Mask guarded(const Step& step, const Instruction& instruction) {
  check_use(step, instruction.guard, Use::kBranch);
  const u32* guard = step.frame.lanes<u32>(instruction.guard);
  const Mask set = lanes_where([&](u32 lane) { return guard[lane] != 0; });
  return step.mask & (instruction.flags & kNegatedGuard ? ~set : set);
}

void count_instruction(const Step& step, const Instruction& instruction) {
  u64* counters = step.counters();
  if (!(instruction.flags & kUncounted)) {
    ++counters[kWarpInstructions];
    counters[kThreadInstructions] += count(step.group.mask);
  }
  counters[kFlops] += instruction.flops * count(step.mask);
  counters[kOverlappedFlops] += instruction.flops * count(step.mask & step.warp.copying);
}

// The hot loop.
template <bool kChecked>
void run_group(Step& step) {
  const Instruction* const code = step.frame.function.code.data();
  Frame::RegisterMarks* const marks = step.frame.marks.get();
  const u32 stop_flags = step.warp.group_count > 1 ? u32(kStartsBlock) : 0;
  u64 executed = 0;
  do {
    const Instruction& instruction = code[step.group.pc++];
    step.instruction = &instruction;
    step.mask = step.group.mask;
    if (instruction.guard) step.mask = guarded(step, instruction);
    if (kChecked) count_instruction(step, instruction);
    ++executed;
    if (!step.mask && !(instruction.flags & kBranch)) continue;
    if (kChecked && instruction.operation->spread != Spread::kOwn) {
      Mask marked = 0;
      for (u32 i = 0; i < instruction.source_count; ++i) {
        marked |= marks[instruction.sources[i]].marked;
      }
      marked &= step.mask;
      if (marked) spread_marks(step, marked);
      marks[instruction.results[0]].marked &= ~step.mask | marked;
    }
    instruction.run(step);
  } while (!step.leave && !(code[step.group.pc].flags & stop_flags));
  step.launch.executed += executed;
}

bool runs_before(const Group& a, const Group& b) {
  if (a.frame->depth != b.frame->depth) return a.frame->depth > b.frame->depth;
  return a.frame->function.code[a.pc].rank < b.frame->function.code[b.pc].rank;
}

// The ready group that is furthest behind, with every other one at its instruction merged in.
Group* pick(Warp& warp) {
  for (u32 i = warp.group_count; i-- > 0;) {
    if (!warp.groups[i].mask) warp.groups[i] = warp.groups[--warp.group_count];
  }
  Group* best = nullptr;
  for (Group* group = warp.groups; group != warp.groups + warp.group_count; ++group) {
    if (group->state == Group::kReady && (!best || runs_before(*group, *best))) best = group;
  }
  if (!best) return nullptr;
  bool merged = false;
  for (Group* group = warp.groups; group != warp.groups + warp.group_count; ++group) {
    if (group == best || group->frame != best->frame) continue;
    const bool alongside = group->state == Group::kReady && group->pc == best->pc;
    if (alongside || (group->state == Group::kConverging && group->pc == best->pc + 1)) {
      best->mask |= std::exchange(group->mask, 0);
      merged = true;
    }
  }
  return merged ? pick(warp) : best;
}

void check_limits(Machine& machine, Launch& launch) {
  if (launch.stop_at) {
    report(machine, {EventKind::kTimeout,
                     launch.loop,
                     {},
                     {},
                     {launch.blocks_done, launch.loop_rank != ~0ull}});
    launch.stopped = true;
    return;
  }
  if (launch.effort() / 5 > launch.plan.effort_limit / 4) {
    launch.sampled = launch.stopped = true;
    return;
  }
  if (machine.now > kLastTime) throw std::bad_alloc();
  const Event progress{EventKind::kProgress, {}, {}, {}, {launch.blocks_done, launch.executed}};
  const u64 limit = launch.plan.instruction_limit;
  if (launch.executed >= limit || machine.on_event(&progress)) {
    launch.next_check = launch.stop_at = launch.executed + kInstructionsToFindLoop;
  } else {
    launch.next_check = std::min(launch.executed + kInstructionsPerCheck, limit);
  }
}

// Whether anything ran.
bool run_warp(Machine& machine, Block& block, Warp& warp) {
  Launch& launch = *machine.launch;
  const u64 executed = launch.executed;
  bool paused = false;
  for (u32 i = 0; i < warp.group_count; ++i) {
    if (warp.groups[i].state == Group::kYielded) warp.groups[i].state = Group::kReady;
  }
  while (!launch.stopped && !paused) {
    Group* group = pick(warp);
    if (!group) break;
    Step step{machine, launch, block, warp, *group, *group->frame};
    machine.checked ? run_group<true>(step) : run_group<false>(step);
    paused = step.pause;
    if (launch.executed >= launch.next_check) check_limits(machine, launch);
  }
  return launch.executed != executed;
}

void break_deadlock(Machine& machine, Block& block) {
  for (bool at_barrier : {false, true}) {
    for (Warp& warp : block.warps) {
      for (Group* group = warp.groups; group != warp.groups + warp.group_count; ++group) {
        if ((group->state == Group::kAtBarrier) != at_barrier) continue;
        Step step{machine, *machine.launch, block, warp, *group, *group->frame};
        step.instruction = &group->waits_at();
        step.mask = group->mask;
        return at_barrier ? break_barrier_deadlock(step) : break_warp_deadlock(step);
      }
    }
  }
}

// Runs the block to its end (true), or until it seems to be waiting for another block.
bool run_block(Machine& machine, Block& block) {
  Launch& launch = *machine.launch;
  if (launch.turns.back().block != block.index)
    launch.turns.push_back({++machine.now, block.index});
  for (u32 waiting_rounds = 0; waiting_rounds < kWaitingRoundsPerTurn && !launch.stopped;) {
    const u64 yields = launch.yields, exchanges = launch.exchanges;
    bool ran = false, alive = false;
    for (u64 i = 0, warps = block.warps.size(); i < warps; ++i) {
      Warp& warp = block.warps[launch.plan.backwards ? warps - 1 - i : i];
      ran |= run_warp(machine, block, warp);
      alive |= warp.alive != 0;
    }
    if (!alive) return true;
    if (!ran && !launch.stopped) break_deadlock(machine, block);
    waiting_rounds += launch.yields != yields;
    if (launch.plan.interleaved && launch.exchanges != exchanges) break;
  }
  return false;
}

u32 coordinate(u64 index, const u32* extent, u32 axis) {
  for (u32 lower = 0; lower < axis; ++lower) index /= extent[lower];
  return index % extent[axis];
}

std::unique_ptr<Block> new_block(const LaunchPlan& plan, u32 threads) {
  auto block = std::make_unique<Block>();
  block->warps.resize((threads + kLanes - 1) / kLanes);
  for (const SharedArray* array = plan.shared; array != plan.shared + plan.shared_count; ++array) {
    const u32 slot = array->address >> kSharedSpacingBits;
    if (slot >= block->shared.size()) block->shared.resize(slot + 1);
    block->shared[slot] = Region(kSharedWindow + array->address, array->size, slot, Space::kShared);
  }
  return block;
}

// A finished block's memory is used again. Its records are older than the new one, so harmless.
void start_block(Machine& machine, Block& block, u64 index, u32 threads) {
  Function& kernel = *machine.functions[machine.launch->plan.function];
  block.index = index;
  for (u32 axis = 0; axis < 3; ++axis) {
    block.coordinates[axis] = coordinate(index, machine.launch->plan.grid, axis);
  }
  block.first_time = block.barrier_time = ++machine.now;
  block.phase = 0;
  machine.launch->turns.push_back({machine.now, index});
  for (Region& array : block.shared) std::fill_n(array.marks.get(), array.words(), 0);
  for (Barrier& barrier : block.barriers) {
    if (barrier.in_use) barrier = {};
  }
  block.memory_barriers.clear();
  if (!block.published.empty()) block.published.clear();
  for (Warp& warp : block.warps) {
    warp.index = &warp - block.warps.data();
    warp.alive = kAllLanes >> (kLanes - std::min(kLanes, threads - warp.index * kLanes));
    Frame* frame = enter(machine, kernel, *kernel.as_kernel, nullptr, warp.alive);
    if (!frame) throw std::bad_alloc();
    warp.groups[0] = {warp.alive, 0, frame, Group::kReady};
    warp.group_count = 1;
    warp.laps = warp.sync_time = warp.awaited = warp.strayed = 0;
    warp.polled = false;
    if (block.has_clocks) std::fill_n(warp.order, kLanes, ThreadOrder{});
  }
  block.has_clocks = block.has_exits = block.missed_barrier = false;
}

}  // namespace

void run_launch(Machine& machine) {
  Launch& launch = *machine.launch;
  const LaunchPlan& plan = launch.plan;
  const u32 threads = plan.block[0] * plan.block[1] * plan.block[2];
  for (u32 axis = 0; axis < 3; ++axis) {
    for (u32 i = 0; i < threads; ++i)
      launch.thread_index[axis][i] = coordinate(i, plan.block, axis);
  }
  launch.next_check = std::min(kInstructionsPerCheck, plan.instruction_limit);
  std::deque<std::unique_ptr<Block>> waiting;
  std::unique_ptr<Block> block;
  Dispatcher dispatcher(launch);
  std::minstd_rand chance;
  while (!launch.stopped) {
    // As on a card, a block that waits for one that cannot become resident waits for ever.
    if (waiting.size() < plan.resident_blocks && dispatcher.has_next()) {
      if (!block) block = new_block(plan, threads);
      const auto [index, logged] = dispatcher.take();
      start_block(machine, *block, index, threads);
      block->logs_stores = logged;
    } else if (waiting.empty() || launch.sampled) {
      break;
    } else {
      if (plan.interleaved) std::swap(waiting.front(), waiting[chance() % waiting.size()]);
      block = std::move(waiting.front());
      waiting.pop_front();
    }
    if (run_block(machine, *block)) {
      land_all_copies(machine, *block);
      ++launch.blocks_done;
    } else {
      waiting.push_back(std::move(block));
    }
  }
  launch.stores_final &= !launch.stopped && !launch.exchanges && waiting.empty();
}

Group& split(Step& step, Mask lanes) {
  Group& parted = step.warp.groups[step.warp.group_count++] = step.group;
  parted.mask = lanes;
  step.group.mask &= ~lanes;
  step.leave = true;
  return parted;
}

void finish_lap(Step& step, Group& group) {
  Warp& warp = step.warp;
  Launch& launch = step.launch;
  if (launch.stop_at) {
    const u64 rank = u64(step.frame.depth) << 32 | step.frame.function.code[group.pc].rank;
    if (rank < launch.loop_rank) launch.loop = step.who(first_lane(group.mask));
    launch.loop_rank = std::min(launch.loop_rank, rank);
  }
  step.pause = ++warp.laps % kLapsPerTurn == 0;
  const bool in_vain = launch.changes == warp.changes_seen;
  // Yielding lets other lanes run ahead instead of reconverging, so it takes a sign of spinning.
  if (warp.polled ? in_vain || step.pause : warp.laps % kLapsBeforeYield == 0) {
    group.state = Group::kYielded;
    launch.yields += warp.polled;
    step.pause = false;
    step.leave = true;
  }
  step.leave |= step.pause;
  warp.polled = false;
  warp.changes_seen = launch.changes;
}

bool report(Machine& machine, const Event& event, u64 variant) {
  const bool is_new =
      machine.reported.insert({event.kind, event.who.site, event.other.site, variant}).second;
  if (is_new) machine.on_event(&event);
  return is_new;
}

void stop(Step& step, EventKind kind) {
  report(step.machine, {kind, step.who(first_lane(step.mask)), {}, {}, {}});
  step.launch.stopped = step.leave = true;
}

}  // namespace sim
