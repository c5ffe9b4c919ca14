// Runs a launch. Blocks take turns, and so do the warps of a block and the groups of a warp.
#pragma once

#include "machine.hpp"

namespace sim {

void run_launch(Machine& machine);

// A frame for these lanes, or none if calls nest deeper than a card's stack allows.
Frame* enter(Machine& machine, Function& function, Context& context, Frame* caller, Mask lanes);
void leave(Frame& frame, Mask lanes);
Context* new_context(Machine& machine, Function& function, Context* caller, u32 call_site);

// Moves some of the step's lanes into a group of their own.
Group& split(Step& step, Mask lanes);

// A backward branch was taken: where spinning lanes give way to others.
void finish_lap(Step& step, Group& group);

// Threads that exit count as arrived, which may be all that others were waiting for.
void release_barriers(const Step& step);
void release_exchanges(const Step& step);

// Nothing in the block can run: report those who wait, and let them go.
void break_barrier_deadlock(const Step& step);
void break_warp_deadlock(Step& step);

void land_all_copies(Machine& machine, Block& block);

}  // namespace sim
