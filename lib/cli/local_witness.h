#pragma once

#include "probe/identity.h"
#include "report/deaths.h"

namespace memvigil {

// Asks this machine's /proc and cgroups, of processes that ran on it.
class LocalWitness : public Witness {
 public:
  std::optional<bool> is_alive(const ProcessRecord& process) const override;
  std::optional<int64_t> count_now(const OomKills& kills) const override;
  double seconds_since_1970() const override;

 private:
  std::string machine_ = machine_id();
};

}  // namespace memvigil
