#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/process.h"

// Which of a run's processes were killed, and what the evidence for the cause is.
namespace memvigil {

// What can still be learnt on the machine that reads the run.
class HostProbe {
 public:
  virtual ~HostProbe() = default;

  // Nothing if it ran somewhere else.
  virtual std::optional<bool> is_alive(const ProcessRecord& process) const = 0;
  virtual std::optional<int64_t> count_now(const OomKills& kills) const = 0;
  virtual double seconds_since_1970() const = 0;
};

struct Death {
  size_t process = 0;  // an index
  std::optional<int> signal;
  int64_t oom_kills = 0;  // by which the kernel's counter rose, if one of them was this death
  bool counter_stood_still = false;
  bool is_rays_doing = false;
};

// In the order in which they died. Those that the job itself ended, or that only followed, are left out.
std::vector<Death> find_deaths(const std::vector<ProcessRecord>& processes, const HostProbe& host_probe);

// Whether its last record has it close to the end of this domain's memory, or asking for more than was left.
bool was_running_out(const ProcessRecord& process, Domain domain);

}  // namespace memvigil
