#pragma once

#include <optional>

#include "alert/cures/cure.h"
#include "model/threads.h"

namespace memvigil {

struct StallEvidence {
  bool ranks_disagree = false;    // one that is awaited waits for the ranks too, at another place
  Stack tests;                    // at which ranks that are otherwise in step went different ways
  bool sizes_differ = false;      // in one and the same call of the user's
  bool batches_differ = false;    // nothing but the end of its data can have taken a rank out of the loop
  std::optional<Wait> stranded;   // what a forked process waits for, when none of its threads can end that
  bool is_loader_worker = false;  // that process
  bool torch_xla_without_tpu = false;
  bool torch_ignores_gpu = false;
  bool compiles_ptx = false;
};

// For a job that has stopped taking steps, by what it waits for.
std::span<const Cure<StallEvidence>> stall_cures();

}  // namespace memvigil
