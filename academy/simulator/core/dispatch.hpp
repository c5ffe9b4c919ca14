// Which block of a launch starts next. Where the whole grid would take more effort than the plan
// allows, a sample of its blocks stands for the rest.
#pragma once

#include "machine.hpp"

namespace sim {

class Dispatcher {
 public:
  explicit Dispatcher(Launch& launch)
      : launch_(launch),
        blocks_(u64(launch.plan.grid[0]) * launch.plan.grid[1] * launch.plan.grid[2]) {}

  bool has_next() {
    const double effort = launch_.effort(), limit = launch_.plan.effort_limit;
    const double each = effort / std::max<u64>(launch_.blocks_done, 1);
    // The first blocks may not be typical, so a small part of the limit is spent before judging.
    if (!launch_.sampled && next_ < blocks_ && launch_.blocks_done && effort > limit / 64 &&
        each * blocks_ > limit) {
      begin_sample();
    }
    if (!launch_.sampled) return next_ < blocks_;
    if (sample_.empty()) return false;
    // The last block is where most goes wrong. The others run only if they are cheap.
    return effort + each <= (sample_.back() == blocks_ - 1 ? limit : limit / 8);
  }

  // The block's index, and whether its stores are to be logged in case this becomes a sample.
  std::pair<u64, bool> take() {
    const LaunchPlan& plan = launch_.plan;
    const u64 turn = launch_.sampled ? sample_.back() : next_++;
    if (launch_.sampled) sample_.pop_back();
    const u64 index =
        (plan.first_block + static_cast<unsigned __int128>(turn) * plan.stride) % blocks_;
    return {index, launch_.sampled || (turn == 0 && plan.effort_limit != kNoLimit)};
  }

 private:
  void begin_sample() {
    launch_.sampled = true;
    // Multiples of the golden ratio, which fall in no one row or column of a grid.
    for (double share : {0.236068, 0.618034, 0.854102, 1.0}) {
      const u64 turn = next_ + u64(share * (blocks_ - 1 - next_));
      if (sample_.empty() || turn != sample_.back()) sample_.push_back(turn);
    }
  }

  Launch& launch_;
  const u64 blocks_;
  u64 next_ = 0;
  std::vector<u64> sample_;
};

}  // namespace sim
