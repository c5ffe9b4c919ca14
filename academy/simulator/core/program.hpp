// PTX after Python has lowered it. lowering/code.py writes what api.cpp reads into these.
#pragma once

#include <map>
#include <vector>

#include "lanes.hpp"

namespace sim {

struct Frame;
struct Function;
struct Operation;
struct Step;
using Handler = void (*)(Step&);

// A register is a slot of 32 lanes of 32 bits; a 64-bit register takes two slots.
// Constants are registers too, and predicates hold all ones or zero.
constexpr u32 kFrameBaseSlot = 2;

enum InstructionFlags : u32 {
  kNegatedGuard = 1,
  kStartsBlock = 2,  // Divergent lanes can only meet here.
  kUncounted = 4,    // One part of a PTX instruction that another part counts.
  kBranch = 8,       // Runs even when the guard leaves no lane.
};

struct Instruction {
  Handler run;
  const Operation* operation;
  const u32 *results, *sources, *data;
  u32 result_count, source_count;
  u32 guard, flags, mode;
  u32 rank;      // Lanes at the lowest rank run first, which makes them reconverge.
  u32 line;      // Which row of counters.
  u32 position;  // Names a source position with its inlining chain; 0 if there is none.
  u32 flops;     // For each lane.
  i64 offset;
};

// An array, a spilled variable or a call's argument, within a thread's frame.
struct LocalObject {
  u32 offset, size, id;
};

struct Constant {
  u32 slot;
  u64 value;
};

// One way of getting to a function. Instruction `pc` reached this way is site `first_site + pc`.
struct Context {
  u32 first_site;
  Function* function;
  Context* caller;
  u32 call_site;
  std::map<u64, Context*> callees;
};

struct Function {
  u32 id;
  std::vector<Instruction> code;
  std::vector<u32> operands;
  std::vector<u8> register_bytes;
  std::vector<Constant> constants;
  std::vector<LocalObject> locals;
  std::vector<u32> results, parameters;  // Indices into `locals`.
  u32 frame_bytes;
  Context* as_kernel = nullptr;
  std::vector<Frame*> idle_frames;
  std::vector<std::vector<u32>> definitions;  // The instructions that write each register.
};

}  // namespace sim
