#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/site.h"

// What a rank has asked of its process groups, as PyTorch's Flight Recorder has it.
namespace memvigil {

// One arm of an `if`, or of anything else that a thread may or may not enter.
struct Branch {
  Frame test;
  bool is_else = false;

  bool operator==(const Branch&) const = default;
};

struct CollectiveCall {
  std::string operation;  // "all_reduce"
  int64_t elements = 0;   // of its input
  std::string type;       // "float32"
  Stack stack;
  bool is_direct = false;        // the user's line calls it, and not a library on its behalf
  std::vector<Branch> branches;  // that lead to it in the user's code
  Stack exits;                   // the tests by which a loop around it may be cut short

  bool operator==(const CollectiveCall&) const = default;
};

// The latest calls in one group. Each member numbers them alike, from 1.
struct CollectiveLog {
  std::string group;  // the same on each member
  bool is_default = false;
  std::vector<int> ranks;  // empty for the default group
  int64_t last = 0;
  int64_t unfinished = 0;     // the first that has not ended, or 0
  std::vector<int> sequence;  // indexes of `calls`, up to `last`
  std::vector<CollectiveCall> calls;

  int64_t first() const { return last - std::ssize(sequence) + 1; }
  // Null outside the sequence.
  const CollectiveCall* call(int64_t number) const {
    if (number < first() || number > last) return nullptr;
    const auto index = static_cast<size_t>(sequence[number - first()]);
    return index < calls.size() ? &calls[index] : nullptr;
  }
  bool operator==(const CollectiveLog&) const = default;
};

}  // namespace memvigil
