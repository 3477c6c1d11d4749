#include "watch/gauges.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/units.h"
#include "probe/limits.h"
#include "watch/process_state.h"

namespace memvigil {

Gauges::Gauges() : cgroups_(find_own_memory_cgroups()) {}

void Gauges::read(double now, bool stepping) {
  memory_ = read_own_memory();
  if (std::exchange(kernel_used_, false)) kernel_.resident_floor = kernel_.resident_peak = memory_.resident;
  kernel_.resident_floor = std::min(kernel_.resident_floor, memory_.resident);
  kernel_.resident_peak = std::max(kernel_.resident_peak, memory_.resident);
  if (!stepping) kernel_.read = read_own_input_bytes();
  if (is_forked_child() && now >= copied_due_) read_copied_pages(now);
  if (now >= budgets_due_) {
    read_budgets();
    budgets_due_ = now + 0.5;
  }
}

void Gauges::read_budgets() {
  memory_ = read_own_memory();
  const auto host = read_host_budgets(cgroups_, memory_, settings().limit);
  budgets_[Domain::host()] = budgets_[Domain::pinned()] = budgets_[Domain::shm()] = host;
  if (const auto shm = read_shm_budget()) budgets_[Domain::shm()].push_back(*shm);
}

// A copied page leaves the resident size as it was, and makes the shared part of it smaller.
void Gauges::read_copied_pages(double now) {
  const int64_t start = thread_cpu_nanoseconds();
  const auto own = read_own_private_bytes();
  const double cost = static_cast<double>(thread_cpu_nanoseconds() - start) * 1e-9;
  const int64_t before = kernel_.copied;
  if (own) {
    const int64_t shared = std::max<int64_t>(memory_.resident - *own, 0);
    if (!shared_with_parent_) shared_with_parent_ = shared;
    kernel_.copied = std::max(*shared_with_parent_ - shared, kernel_.copied);
  }
  const bool worth_a_close_look = now < 1 || (kernel_.copied - before >= kMiB && now < 30);
  copied_due_ = now + std::max(0.25, cost * (worth_a_close_look ? 50 : 1000));
}

void Gauges::complete(Observation& observation) {
  observation.kernel = kernel_;
  kernel_used_ = true;
  for (DomainLevel& level : observation.domains) {
    if (const auto budget = tightest_budget(level.domain)) level.headroom = budget->headroom();
  }
}

std::optional<Budget> Gauges::tightest_budget(Domain domain) const {
  const auto found = budgets_.find(domain);
  return found == budgets_.end() ? std::nullopt : tightest(found->second);
}

std::optional<Limit> Gauges::smallest_limit(Domain domain) const {
  const auto found = budgets_.find(domain);
  return found == budgets_.end() ? std::nullopt : smallest(found->second);
}

}  // namespace memvigil
