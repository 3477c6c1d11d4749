#include "monitors/item_gauges.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "detect/growth/policy.h"
#include "intake/item_events.h"
#include "probe/cgroups.h"
#include "probe/descriptors.h"
#include "probe/task_limits.h"
#include "runtime/service_thread.h"

namespace memvigil {

bool ItemGauges::Count::take(double now, int64_t count) {
  // Every job reaches a few new highs as it starts.
  constexpr int kRisesBeforeRecording = 4;
  if (count <= 0) return false;
  // The queued observations lie between the last reading and this one.
  if (std::exchange(is_observed_, false)) floor_ = peak_ = latest_ > 0 ? latest_ : count;
  latest_ = count;
  floor_ = std::min(floor_, count);
  peak_ = std::max(peak_, count);

  const bool rises = count > high_;
  if (rises) {
    high_ = count;
    const double pause = now - std::exchange(rose_at_, now);
    if (++rises_ >= kRisesBeforeRecording)
      record_until(now + std::max(growth::kBriefSeconds, growth::kMissedIntervals * pause));
  }
  recording_switch(domain_) = now < records_until_;
  return rises;
}

void ItemGauges::Count::add_to(Observation& observation) {
  if (latest_ > 0) observation.domains.push_back({domain_, floor_, peak_});
  is_observed_ = true;
}

void ItemGauges::read(double now, int all_threads, std::map<Domain, std::vector<Budget>>& budgets) {
  if (now >= descriptors_due_) {
    const int64_t start = thread_cpu_nanoseconds();
    descriptors_.take(now, count_descriptors());
    // Where the kernel has to list them, that gets 0.1% of a core, and 2% while they rise.
    const double cost = static_cast<double>(thread_cpu_nanoseconds() - start) * 1e-9;
    descriptors_due_ = now + cost * (records_items(Domain::descriptors()) ? 50 : 1000);
    budgets[Domain::descriptors()] = read_descriptor_budgets(descriptors_.latest());
  }

  std::vector<Budget>& tasks = budgets[Domain::threads()];
  const bool rises = threads_.take(now, all_threads - ServiceThread::running_count());
  if (!task_cgroups_ || (rises && now >= task_limits_read_at_ + 0.5)) {
    if (!task_cgroups_) task_cgroups_ = find_own_task_cgroups();
    tasks = read_thread_budgets(*task_cgroups_, threads_.latest());
    task_limits_read_at_ = now;
  }
  for (Budget& budget : tasks)
    budget.used += threads_.latest() - std::exchange(budget.own, threads_.latest());
}

void ItemGauges::record(Domain domain, double now) {
  (domain == Domain::threads() ? threads_ : descriptors_).record_until(now + growth::kBriefSeconds);
}

void ItemGauges::complete(Observation& observation) {
  descriptors_.add_to(observation);
  threads_.add_to(observation);
}

}  // namespace memvigil
