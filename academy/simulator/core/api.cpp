// Python's way in: defining functions, launching them, and reading what was counted.
#include "api.hpp"

#include "access.hpp"
#include "marks.hpp"
#include "scheduler.hpp"
#include "table.hpp"

namespace sim {

Machine* machine = nullptr;

namespace {

std::unique_ptr<Launch> finished;

struct Reader {
  const i64* at;
  i64 next() { return *at++; }
  u32 word() { return next(); }
  template <class T>
  void append(std::vector<T>& to, u32 size) {
    to.insert(to.end(), at, at + size);
    at += size;
  }
};

constexpr u32 kRounded = 16;  // Beside InstructionFlags.

void read_code(Reader& in, Function& function) {
  function.code.resize(in.word());
  function.operands.reserve(in.word());
  for (Instruction& instruction : function.code) {
    instruction.operation = &table().operations[in.word()];
    for (u32* field : {&instruction.guard, &instruction.flags, &instruction.mode, &instruction.rank,
                       &instruction.line, &instruction.position, &instruction.flops,
                       &instruction.result_count, &instruction.source_count}) {
      *field = in.word();
    }
    instruction.offset = in.next();
    instruction.run = instruction.flags & kRounded ? run_rounded : instruction.operation->run;
    instruction.results = function.operands.data() + function.operands.size();
    instruction.sources = instruction.results + instruction.result_count;
    instruction.data = instruction.sources + instruction.source_count;
    in.append(function.operands, in.word());
  }
}

void report_marked_host_memory(Region& region) {
  for (u64 word = 0; word < region.words(); ++word) {
    if (region.marks[word] <= kMarkBytes) continue;
    report_use(*machine, region.marks[word], Use::kHost,
               {machine->now, 0, 0, kRead, kUnknownBlock});
    region.marks[word] = kWrittenWord;
  }
}

}  // namespace

SIM_API void sim_open(EventHandler on_event, bool checked) {
  machine = new Machine;
  machine->on_event = on_event;
  machine->checked = checked;
}

SIM_API void sim_close() {
  unguard_host_memory();
  finished.reset();
  delete std::exchange(machine, nullptr);
}

SIM_API const char* sim_operation_name(u32 index) {
  return index < table().operations.size() ? table().operations[index].name.c_str() : nullptr;
}

SIM_API void sim_define(u32 id, const i64* words) {
  if (id >= machine->functions.size()) machine->functions.resize(id + 1);
  Function& function = *(machine->functions[id] = std::make_unique<Function>());
  Reader in{words};
  function.id = id;
  function.frame_bytes = in.word();
  in.append(function.register_bytes, in.word());
  function.constants.resize(in.word());
  for (Constant& constant : function.constants) constant = {in.word(), u64(in.next())};
  function.locals.resize(in.word());
  for (LocalObject& object : function.locals) object = {in.word(), in.word(), in.word()};
  in.append(function.results, in.word());
  in.append(function.parameters, in.word());
  read_code(in, function);
}

// Gives the function, the instruction's index and the site that called it (0 in a kernel).
SIM_API void sim_describe_site(u32 site, u32* description) {
  const auto& contexts = machine->contexts;
  const Context& context = std::partition_point(
      contexts.begin(), contexts.end(), [&](const Context& c) { return c.first_site <= site; })[-1];
  description[0] = context.function->id;
  description[1] = site - context.first_site;
  description[2] = context.call_site;
}

// Both return the time, by which events and later operations refer to this one.
SIM_API u32 sim_begin(const TimeRange* concurrent, u32 count) {
  unguard_host_memory();
  begin_operation(*machine, concurrent, count);
  return machine->now;
}

SIM_API u32 sim_now() { return machine->now; }

struct LaunchResult {
  u64 executed, effort, blocks_done, sampled, array_count, request_count, store_count;
  const u64* counters;
  const ArrayUse* arrays;
  const Request* trace;
  const Store* stores;
};

// The result's memory lasts until the next launch.
SIM_API void sim_launch(const LaunchPlan* plan, LaunchResult* result) {
  static std::vector<ArrayUse> arrays;
  finished.reset();
  Launch& launch = *(machine->launch = std::make_unique<Launch>());
  launch.plan = *plan;
  launch.counters.resize(u64(plan->line_count) * kCounters);
  launch.parameters = Region(kParameterWindow, plan->parameter_bytes, 0, Space::kParameter);
  std::memcpy(launch.parameters.data, plan->parameters, plan->parameter_bytes);
  std::fill_n(launch.parameters.marks.get(), launch.parameters.words(), kWrittenWord);
  try {
    Function& kernel = *machine->functions[plan->function];
    if (!kernel.as_kernel) kernel.as_kernel = new_context(*machine, kernel, nullptr, 0);
    run_launch(*machine);
  } catch (const std::bad_alloc&) {
    report(*machine, {EventKind::kExhausted, {}, {}, {}, {}});
  }
  for (Region* region : machine->host_visible) {
    if (std::exchange(region->holds_marked_store, false)) report_marked_host_memory(*region);
  }
  for (Frame& frame : launch.frames) frame.function.idle_frames.clear();
  launch.frames.clear();
  launch.published.clear();
  arrays.clear();
  for (const auto& [key, use] : launch.arrays) arrays.push_back(use);
  if (!launch.stores_final) launch.stores.clear();
  *result = {launch.executed, launch.effort(),     launch.blocks_done,   launch.sampled,
             arrays.size(),   launch.trace.size(), launch.stores.size(), launch.counters.data(),
             arrays.data(),   launch.trace.data(), launch.stores.data()};
  finished = std::move(machine->launch);
}

SIM_API void sim_stop() {
  if (machine->launch) machine->launch->stopped = true;
}

// During a service: what the thread being served sees at `address`, as it is about to be printed.
SIM_API u64 sim_peek(u64 address, u32 size) {
  Step& step = *machine->serving;
  const u32 lane = first_lane(step.mask);
  Access access(step, 1);
  std::fill_n(access.address, kLanes, address);
  access.space = Space::kGeneric;
  access.order = Order::kWeak;
  access.width = access.element = size;
  access.counted = false;
  Payload payload{};
  load(step, access, payload);
  if (const Mark mark = merged(payload.mark_at(0, lane), payload.mark_at(1, lane))) {
    report_use(*machine, mark, Use::kPrint, step.who(lane));
  }
  return payload.word[0][lane] | u64(payload.word[1][lane]) << 32;
}

}  // namespace sim
