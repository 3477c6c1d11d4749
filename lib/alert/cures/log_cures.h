#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "alert/cures/cure.h"
#include "alert/cures/device_cures.h"
#include "alert/cures/limit_cures.h"
#include "alert/cures/stall_cures.h"
#include "alert/size_hint.h"

namespace memvigil {

// What the log of a dead job shows.
struct LogEvidence {
  std::optional<SizeOrigin> size;
  DeviceEvidence device;
  LimitEvidence limit;
  StallEvidence stall;

  bool loader_lacks_descriptors = false;
  std::string padded_shape;  // of an array whose padding is a good part of what XLA lists
  double padding = 0;
  std::string wide_operation;  // XLA's largest, if it has very many operands
  int64_t operands = 0;
};

// For what only a log shows.
std::span<const Cure<LogEvidence>> log_cures();

// From whichever section has one.
void prescribe_for_log(Finding& finding, const LogEvidence& log);

}  // namespace memvigil
