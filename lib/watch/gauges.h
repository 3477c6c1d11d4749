#pragma once

#include <map>
#include <optional>
#include <vector>

#include "model/budget.h"
#include "model/observation.h"
#include "probe/cgroups.h"
#include "probe/proc.h"

namespace memvigil {

// The latest readings of what the system says, each taken no more often than its cost allows.
class Gauges {
 public:
  Gauges();

  void read(double now, bool stepping);
  void read_budgets();
  // Adds the kernel's figures and each domain's headroom.
  void complete(Observation& observation);

  const ProcessMemory& memory() const { return memory_; }
  const std::vector<MemoryCgroup>& cgroups() const { return cgroups_; }
  // Every limit of each domain. Pinned memory is under the host's.
  const std::map<Domain, std::vector<Budget>>& budgets() const { return budgets_; }
  std::optional<Budget> tightest_budget(Domain domain) const;
  std::optional<Limit> smallest_limit(Domain domain) const;
  void set_device_budget(Domain device, const Budget& budget) { budgets_[device] = {budget}; }

 private:
  void read_copied_pages(double now);

  std::vector<MemoryCgroup> cgroups_;
  ProcessMemory memory_;
  KernelLevel kernel_;
  bool kernel_used_ = true;
  std::map<Domain, std::vector<Budget>> budgets_;
  double budgets_due_ = 0;
  double copied_due_ = 0;
  std::optional<int64_t> shared_with_parent_;  // at the first reading
};

}  // namespace memvigil
