// What one thread knows of others' progress: a map from a key to the time up to which that key's
// accesses happened before. It is an immutable tree, so the thousands of threads that pass
// through one lock share nearly all of it, and joining two costs only their difference.
#pragma once

#include <utility>

#include "lanes.hpp"

namespace sim {

class Clock {
 public:
  Clock() = default;
  Clock(const Clock& other) : Clock(other.root_) {}
  Clock& operator=(Clock other) {
    std::swap(root_, other.root_);
    return *this;
  }
  ~Clock();

  explicit operator bool() const { return root_; }
  bool is(const Clock& other) const { return root_ == other.root_; }

  u32 time_of(u64 key) const;
  void advance(u64 key, u32 time);
  void join(const Clock& other);

 private:
  struct Node;
  explicit Clock(Node* root);
  static Clock joined(Node* a, Node* b);

  Node* root_ = nullptr;
};

}  // namespace sim
