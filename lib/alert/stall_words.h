#pragma once

#include <optional>
#include <string>

#include "detect/awaited.h"
#include "detect/stall_detector.h"
#include "model/budget.h"
#include "model/finding.h"

namespace memvigil {

// Known causes of stalls. Each is set only when it was seen.
struct StallClues {
  bool torch_xla_without_tpu = false;
  bool torch_ignores_gpu = false;
  bool compiles_ptx = false;
  std::optional<Budget> scarce_memory;
  std::optional<Budget> scarce_shm;
  double major_faults_per_second = 0;
};

struct StallAccount {
  Stall stall;
  bool has_stepped = false;
  std::optional<double> usual_step_seconds;
  StallClues clues;
  bool expects_steps = true;
  std::optional<Frame> loop;            // that it goes round
  const ProcessView* script = nullptr;  // where a trainer is between tasks: the process that hands them out
};

// Each fills in the words, stack and blame of a finding.
void word_stall(const StallAccount& account, const StallScene& scene, const Awaited& awaited,
                Finding& finding);
// For a process that a stalled one waits for.
void word_awaited(const std::string& waiter, const ProcessView& own, Finding& finding);

// For a rank that failed in a collective before the patience ran out.
void word_failed_collective(const StallScene& scene, const Awaited& awaited, Finding& finding);

std::string describe_cleared_stall(double seconds);

}  // namespace memvigil
