#include "clock.hpp"

#include <algorithm>

namespace sim {

namespace {
constexpr u32 kDigitBits = 4;
constexpr u32 kFanOut = 1 << kDigitBits;
}  // namespace

// A node at level L holds the keys whose digits above L equal `prefix`. Levels with a single
// child are left out, so a clock with one entry is one leaf.
struct Clock::Node {
  u32 references = 0, level = 0;
  u64 prefix = 0;
  union {
    u32 time[kFanOut];
    Node* child[kFanOut] = {};
  };

  u64 lowest_key() const { return prefix << kDigitBits * (level + 1); }
  bool holds(u64 key) const { return key >> kDigitBits * (level + 1) == prefix; }
  u32 digit(u64 key) const { return key >> kDigitBits * level & (kFanOut - 1); }
};

Clock::Clock(Node* root) : root_(root) {
  if (root_) ++root_->references;
}

Clock::~Clock() {
  if (!root_ || --root_->references) return;
  for (u32 i = 0; root_->level && i < kFanOut; ++i) {
    Clock released;
    released.root_ = root_->child[i];
  }
  delete root_;
}

u32 Clock::time_of(u64 key) const {
  const Node* node = root_;
  while (node && node->level && node->holds(key)) node = node->child[node->digit(key)];
  return node && node->holds(key) ? node->time[node->digit(key)] : 0;
}

void Clock::advance(u64 key, u32 time) {
  if (time_of(key) >= time) return;
  Node* leaf = new Node;
  leaf->prefix = key >> kDigitBits;
  leaf->time[leaf->digit(key)] = time;
  join(Clock(leaf));
}

void Clock::join(const Clock& other) {
  if (other.root_ && other.root_ != root_) *this = joined(root_, other.root_);
}

// Returns `a` or `b` itself where one covers the other, which keeps later joins short.
Clock Clock::joined(Node* a, Node* b) {
  if (!a || !b || a == b) return Clock(a ? a : b);
  if (a->level < b->level) std::swap(a, b);
  Node both;
  both.level = a->level;
  both.prefix = a->prefix;
  Clock children[kFanOut];
  if (!a->holds(b->lowest_key())) {
    for (; !both.holds(b->lowest_key()); ++both.level) both.prefix >>= kDigitBits;
    for (Node* node : {a, b}) both.child[both.digit(node->lowest_key())] = node;
  } else if (a->level == 0) {
    for (u32 i = 0; i < kFanOut; ++i) both.time[i] = std::max(a->time[i], b->time[i]);
  } else {
    for (u32 i = 0; i < kFanOut; ++i) {
      Node* below = a->digit(b->lowest_key()) == i ? b : nullptr;
      children[i] = joined(a->child[i], a->level == b->level ? b->child[i] : below);
      both.child[i] = children[i].root_;
    }
  }
  for (Node* node : {a, b}) {
    if (node->level == both.level && !std::memcmp(node->child, both.child, sizeof both.child)) {
      return Clock(node);
    }
  }
  for (u32 i = 0; both.level && i < kFanOut; ++i) {
    if (both.child[i]) ++both.child[i]->references;
  }
  return Clock(new Node(both));
}

}  // namespace sim
