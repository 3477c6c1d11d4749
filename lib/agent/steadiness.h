#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "model/budget.h"
#include "model/domain.h"

namespace memvigil {

// Tells whether a process is steady enough to be read seldom. Steps are observed as they end, and a burst
// wakes the watch thread, so only the kernel's figures get coarser.
class Steadiness {
 public:
  // `others` is the host memory that is not in this process's own figure: its job's, and pages it has copied.
  // A worker leaves what others take of a shared limit to them, and to its parent.
  void add(double now, const std::map<Domain, std::vector<Budget>>& budgets, int64_t others,
           bool is_worker = false);
  void unsettle(double now) { unsettled_at_ = now; }
  bool is_steady(double now) const { return now - unsettled_at_ > kSettlingSeconds; }

 private:
  static constexpr double kSettlingSeconds = 5;

  struct Mark {
    int64_t level = 0;
    int64_t headroom = INT64_MAX;
  };

  std::map<Domain, Mark> marks_;  // the worst so far
  double unsettled_at_ = 0;
};

}  // namespace memvigil
