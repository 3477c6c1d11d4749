#pragma once

#include <string>

#include "detect/growth_class.h"
#include "detect/leak.h"
#include "model/budget.h"
#include "model/finding.h"

namespace memvigil {

// Fills in the message and what is left, from the finding's figures.
void word_leak_figures(Finding& finding, const Leak& leak, const std::optional<Budget>& budget);

struct LeakCircumstances {
  Site site;  // its stack is empty if no line is to blame
  GrowthCause cause;
  bool has_steps = false;
  bool interposed = true;
  bool glibc_allocator = true;
  bool objects_sampled = false;        // the site is that of Python's objects, not of their arenas
  bool in_one_call = false;            // the blamed line runs only once
  bool pool_watched = false;           // the site is the line that ran while a pool grew
  std::optional<std::string> subject;  // the binary that owns the pool, or what most descriptors are
};

// Fills in the notes and advice that the finding's class calls for.
void word_leak_cause(Finding& finding, const LeakCircumstances& circumstances);

// "list of tensors, +1 per step" of "list of 71 tensors, +1 per step", for when the leak has outgrown that.
std::string without_size(std::string holder);

}  // namespace memvigil
