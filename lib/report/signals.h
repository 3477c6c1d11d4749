#pragma once

#include <optional>
#include <vector>

#include "model/process.h"

// What the processes of a run have recorded of each other's ends.
namespace memvigil {

struct Fate {
  std::optional<int> died_of;             // as its parent saw it
  const ProcessRecord* sender = nullptr;  // the process of the job's that ended it on purpose
  int sent = 0;
  double at = 0;  // when it was seen to be gone, or else last heard of, in seconds since 1970
};

// One for each process.
std::vector<Fate> find_fates(const std::vector<ProcessRecord>& processes);

// Gives an ending to each process whose parent saw it die.
void add_reaped_endings(std::vector<ProcessRecord>& processes);

}  // namespace memvigil
