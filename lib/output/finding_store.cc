#include "output/finding_store.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/text.h"

namespace memvigil {

FindingStore::FindingStore(const Identity& identity, std::vector<FindingListener*> listeners)
    : id_prefix_(cat(identity.host, ':', identity.pid, ':')), listeners_(std::move(listeners)) {}

const Finding* FindingStore::find(const std::string& id) const {
  const auto found = std::ranges::find(findings_, id, &Finding::id);
  return found == findings_.end() ? nullptr : &*found;
}

std::string FindingStore::put(Finding finding, Publish publish) {
  std::optional<Finding> before;
  auto stored = std::ranges::find(findings_, finding.id, &Finding::id);
  if (stored == findings_.end()) {
    finding.id = cat(id_prefix_, findings_.size() + 1);
    stored = findings_.insert(stored, std::move(finding));
  } else if (*stored == finding && publish != Publish::kAgain) {
    return stored->id;
  } else {
    before = std::exchange(*stored, std::move(finding));
  }
  const FindingChange change{*stored, before ? &*before : nullptr, publish};
  if (change.is_news()) ++revision_;
  for (FindingListener* listener : listeners_) listener->on_change(change);
  return stored->id;
}

}  // namespace memvigil
