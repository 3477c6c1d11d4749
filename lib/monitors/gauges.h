#pragma once

#include <cmath>
#include <map>
#include <optional>
#include <vector>

#include "model/budget.h"
#include "model/observation.h"
#include "monitors/item_gauges.h"
#include "probe/cgroups.h"
#include "probe/proc.h"
#include "probe/process_tree.h"

namespace memvigil {

// The latest readings of what the system says, each taken no more often than its cost allows.
class Gauges {
 public:
  Gauges(std::optional<int64_t> limit, bool is_forked);

  void read(double now, bool stepping);
  void read_budgets();
  const std::optional<OomKills>& read_oom_kills();
  // From now on, the job's other processes are read too.
  void follow_tree() { follows_tree_ = true; }
  void expire_tree() { tree_read_at_ = -INFINITY; }
  // For a second, everything is read at every round, and rounds come faster.
  void look_closely(double now) { close_look_until_ = now + 1; }
  bool is_looking_closely() const { return now_ < close_look_until_; }
  void set_steady(bool is_steady) { is_steady_ = is_steady; }
  bool is_steady() const { return is_steady_; }
  void record_items(Domain domain, double now) { items_.record(domain, now); }
  // Adds the kernel's figures, its counts of descriptors and threads, and each domain's headroom.
  void complete(Observation& observation);

  const ProcessMemory& memory() const { return memory_; }
  const ProcessTree& tree() const { return tree_; }
  int64_t copied_bytes() const { return kernel_.copied; }
  int64_t input_bytes() const { return kernel_.read; }
  const std::vector<MemoryCgroup>& cgroups() const { return cgroups_; }
  // Every limit of each domain. Pinned memory is under the host's.
  const std::map<Domain, std::vector<Budget>>& budgets() const { return budgets_; }
  std::optional<Budget> tightest_budget(Domain domain) const;
  std::optional<Limit> smallest_limit(Domain domain) const;
  // By domain, of the limits at which the kernel kills instead of refusing.
  std::map<std::string, Headroom> fatal_headroom() const;
  void set_device_budget(Domain device, const Budget& budget) { budgets_[device] = {budget}; }

 private:
  void read_copied_pages(double now);
  void read_tree();

  std::optional<int64_t> limit_;
  bool is_forked_;
  bool is_in_slurm_job_;
  std::optional<double> ray_threshold_;
  std::vector<MemoryCgroup> cgroups_;
  std::string memberships_;
  ProcessMemory memory_;
  ProcessMemory marks_;  // as of the round before
  ProcessTree tree_;
  ItemGauges items_;
  bool follows_tree_ = false;
  bool is_steady_ = false;
  double tree_read_at_ = -1;
  double tree_cost_ = 0;
  double now_ = 0;
  double close_look_until_ = 0;
  int64_t least_shm_used_ = INT64_MAX;
  std::optional<OomKills> oom_kills_;
  KernelLevel kernel_;
  bool kernel_used_ = true;
  std::map<Domain, std::vector<Budget>> budgets_;
  double budgets_due_ = 0;
  double copied_cost_ = 0;
  double copied_due_ = 0;
  double copied_due_if_steady_ = 0;
  std::optional<int64_t> shared_with_parent_;  // at the first reading
};

}  // namespace memvigil
