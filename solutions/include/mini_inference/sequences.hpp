// Which sequences are running, and which pages of the cache are theirs. Host code only.
#pragma once

#include <stdexcept>
#include <vector>

#include "cuda_academy/cuda_academy.hpp"

namespace mini_inference {

constexpr int kMaxSequences = 32;

struct Capacity {
  int sequences;    // At once: 1 to kMaxSequences.
  int step_tokens;  // In one call, over all its requests. A longer prompt takes several calls.
  int pages;        // Of the cache.
  int page_size;    // Tokens in a page.
};

inline void require(bool condition, const char* message) {
  if (!condition) throw std::runtime_error(message);
}

// A sequence is promised all its pages when it joins, so it can always finish. It is handed them
// one by one as it grows, wherever one is free.
class Sequences {
 public:
  explicit Sequences(const Capacity& capacity)
      : page_size_(capacity.page_size), unpromised_(capacity.pages), slots_(capacity.sequences) {
    for (int page = 0; page < capacity.pages; ++page) free_pages_.push_back(page);
  }

  // The new sequence's number, or -1 if it has to wait for another to leave.
  int join(int max_tokens) {
    const int pages = cuda_academy::ceil_div(max_tokens, page_size_);
    for (std::size_t sequence = 0; sequence < slots_.size() && pages <= unpromised_; ++sequence) {
      if (slots_[sequence].max_tokens > 0) continue;
      slots_[sequence].max_tokens = max_tokens;
      unpromised_ -= pages;
      return static_cast<int>(sequence);
    }
    return -1;
  }

  void leave(int sequence) {
    const Slot& slot = running(sequence);
    unpromised_ += cuda_academy::ceil_div(slot.max_tokens, page_size_);
    free_pages_.insert(free_pages_.end(), slot.pages.begin(), slot.pages.end());
    slots_[sequence] = {};
  }

  int length(int sequence) const { return running(sequence).length; }
  int room(int sequence) const { return running(sequence).max_tokens - length(sequence); }
  const std::vector<int>& pages(int sequence) const { return running(sequence).pages; }

  // By at most room(sequence) tokens.
  void grow(int sequence, int tokens) {
    Slot& slot = slots_[sequence];
    slot.length += tokens;
    while (static_cast<int>(slot.pages.size()) * page_size_ < slot.length) {
      slot.pages.push_back(free_pages_.back());
      free_pages_.pop_back();
    }
  }

 private:
  struct Slot {
    int max_tokens = 0;  // 0 while the slot is free.
    int length = 0;
    std::vector<int> pages;
  };

  const Slot& running(int sequence) const {
    require(static_cast<std::size_t>(sequence) < slots_.size() && slots_[sequence].max_tokens > 0,
            "that sequence is not running");
    return slots_[sequence];
  }

  int page_size_, unpromised_;
  std::vector<Slot> slots_;
  std::vector<int> free_pages_;
};

}  // namespace mini_inference
