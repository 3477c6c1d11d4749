#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/budget.h"
#include "model/observation.h"

namespace memvigil {

// Counts the job's descriptors and threads, and has their stacks taken while a count keeps rising.
class ItemGauges {
 public:
  // `all_threads` includes memvigil's own.
  void read(double now, int all_threads, std::map<Domain, std::vector<Budget>>& budgets);
  // Has stacks taken for a moment more, as for a leak below an earlier high.
  void record(Domain domain, double now);
  void complete(Observation& observation);

 private:
  class Count {
   public:
    explicit Count(Domain domain) : domain_(domain) {}

    // Returns whether it is a new high. A count of 0 is a reading that failed.
    bool take(double now, int64_t count);
    void add_to(Observation& observation);
    void record_until(double seconds) { records_until_ = std::max(records_until_, seconds); }
    int64_t latest() const { return latest_; }

   private:
    Domain domain_;
    int64_t latest_ = 0;
    int64_t floor_ = 0;  // since the last observation
    int64_t peak_ = 0;
    bool is_observed_ = true;
    int64_t high_ = 0;
    int rises_ = 0;
    double rose_at_ = 0;
    double records_until_ = 0;
  };

  Count descriptors_{Domain::descriptors()};
  Count threads_{Domain::threads()};
  double descriptors_due_ = 0;
  double task_limits_read_at_ = 0;
  std::optional<std::vector<std::string>> task_cgroups_;
};

}  // namespace memvigil
