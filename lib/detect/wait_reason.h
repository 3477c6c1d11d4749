#pragma once

#include "detect/python_loop_index.h"
#include "model/threads.h"

namespace memvigil {

struct WaitSetting {
  bool is_rank = false;
  bool on_gpu = false;
};

// Tells from a thread's stack what the wait that the kernel shows is for.
Wait reason_for(Wait kernel, const Stack& stack, const LoopIndexes& indexes, WaitSetting setting);

// Whether a wait for the ranks is for one of them alone.
bool is_point_to_point(const Stack& stack);

// Python's own queues, events and futures.
bool is_in_signalling_module(const Frame& frame);

// Whether the name of a function or a phase speaks of evaluating or saving.
bool names_side_work(std::string_view name);

}  // namespace memvigil
