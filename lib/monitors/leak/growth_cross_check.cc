#include "monitors/leak/growth_cross_check.h"

#include <algorithm>

namespace memvigil {

void GrowthCrossCheck::add(double now, const ProcessMemory& memory) {
  constexpr size_t kMostSizes = 128;
  latest_ = memory.data + memory.shared;
  if (sizes_.empty() || now - sizes_.rbegin()->first >= spacing_) sizes_[now] = latest_;
  sizes_.rbegin()->second = std::min(sizes_.rbegin()->second, latest_);
  if (sizes_.size() < kMostSizes) return;
  for (auto kept = sizes_.begin(); kept != sizes_.end(); kept = sizes_.erase(std::next(kept)))
    kept->second = std::min(kept->second, std::next(kept)->second);
  spacing_ *= 2;
}

bool GrowthCrossCheck::denies(const Leak& leak, bool at_once) const {
  if (sizes_.empty() || leak.domain != Domain::host() || leak.series > SeriesKind::kDomain) return false;
  auto from = sizes_.upper_bound(leak.since.seconds);
  if (from != sizes_.begin()) --from;
  // Readings may have begun later than the growth.
  const double seconds = leak.until.seconds - leak.since.seconds;
  const double share_seen = std::min((leak.until.seconds - from->first) / std::max(seconds, 1e-6), 1.0);
  const auto smallest =
      std::ranges::min_element(from, sizes_.end(), {}, [](const auto& size) { return size.second; });
  if (share_seen < 0.5) return !at_once;
  return static_cast<double>(latest_ - smallest->second) < share_seen * static_cast<double>(leak.bytes) / 2;
}

}  // namespace memvigil
