#pragma once

#include <cstdint>

#include "detect/outline.h"
#include "model/site.h"

// A job that has left its training loop owes no further step, however long it idles.
namespace memvigil {

enum class Placement : uint8_t {
  kOutside,
  kNear,     // it may be either, or it is in an endless loop that trains now and then
  kBetween,  // in a loop around the training loop, such as that over epochs
  kInside,
};

// The frames that show what the job is about: the user's, or else those of installed packages.
Stack telling_frames(const Stack& stack);

// Where a thread is now, given its stack when it last took a step or armed training.
Placement place(const Stack& then, const Stack& now, const Outlines& outlines);

// Whether any of the user's frames is within a loop that has an end.
bool is_in_counted_loop(const Stack& stack, const Outlines& outlines);

// Whether it is fetching a batch from a PyTorch loader, or running a module.
bool is_handling_a_batch(const Stack& stack);

}  // namespace memvigil
