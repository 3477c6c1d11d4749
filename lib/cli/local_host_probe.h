#pragma once

#include <set>

#include "probe/identity.h"
#include "report/deaths.h"

namespace memvigil {

// Asks this machine's /proc and cgroups, of processes that ran on it.
class LocalHostProbe : public HostProbe {
 public:
  // Make it before the run is read: a process that exits meanwhile has an ending that was not read.
  LocalHostProbe();

  std::optional<bool> is_alive(const ProcessRecord& process) const override;
  std::optional<int64_t> count_now(const OomKills& kills) const override;
  double seconds_since_1970() const override;

 private:
  std::string machine_ = machine_id();
  std::set<int> running_before_;
};

}  // namespace memvigil
