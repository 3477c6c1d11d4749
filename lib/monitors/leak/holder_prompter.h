#pragma once

#include "monitors/monitor.h"

namespace memvigil {

// The Python hooks search for a leak's holder at step boundaries. Where there are none, as in a loader
// worker or a plain NumPy loop, this has the interpreter run the search between two bytecodes.
class HolderPrompter : public Monitor {
 public:
  explicit HolderPrompter(WatchContext& context) : context_(context) {}

  void review() override;

 private:
  bool has_leak_outside_steps() const;

  WatchContext& context_;
  uint64_t revision_ = 0;
  double due_ = 0;
};

}  // namespace memvigil
