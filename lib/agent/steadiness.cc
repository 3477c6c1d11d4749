#include "agent/steadiness.h"

#include <algorithm>

#include "base/units.h"

namespace memvigil {

void Steadiness::add(double now, const std::map<Domain, std::vector<Budget>>& budgets, int64_t others,
                     bool is_worker) {
  constexpr int64_t kNoticeableBytes = 4 * kMiB;
  constexpr int64_t kNoticeableItems = 2;
  for (const auto& [domain, limits] : budgets) {
    int64_t level = domain == Domain::host() ? others : 0;
    int64_t headroom = INT64_MAX;
    for (const Budget& budget : limits) {
      level += budget.own;
      headroom = std::min(headroom, budget.headroom());
      // A full device is usual, and refuses instead of killing.
      if (!domain.is_device() && budget.headroom() < budget.limit.bytes / 10) unsettle(now);
    }
    const int64_t noticeable =
        (domain.counts_items() ? kNoticeableItems : kNoticeableBytes) * std::ssize(limits);
    const auto [mark, is_new] = marks_.try_emplace(domain);
    // Whoever shares a limit may be the one that grows.
    const bool room_shrank = !is_worker && headroom < mark->second.headroom - mark->second.headroom / 50;
    if (!is_new && !room_shrank && level <= mark->second.level + noticeable) continue;
    mark->second = {std::max(level, mark->second.level), std::min(headroom, mark->second.headroom)};
    unsettle(now);
  }
}

}  // namespace memvigil
