#pragma once

#include <deque>
#include <optional>

#include "detect/loop_position.h"

namespace memvigil {

// Tells from successive stacks of one thread that it goes round and round a loop that nothing counts down.
class RepetitionFinder {
 public:
  void clear() { stacks_.clear(); }
  void add(const Stack& stack);

  // The loop's first line. A `for` ends by itself, and counts only if it should have led to `stepped_at`.
  std::optional<Frame> find_loop(const Stack& stepped_at, const LoopIndexes& indexes) const;

 private:
  std::deque<Stack> stacks_;  // the user's frames, outermost first
};

}  // namespace memvigil
