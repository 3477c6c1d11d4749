#pragma once

#include <string>

#include "alert/cures/stall_cures.h"
#include "detect/disagreement.h"
#include "model/finding.h"

namespace memvigil {

// "all_reduce of 16 float32"
std::string describe_collective(const std::string& operation, int64_t elements, const std::string& type);

// "ranks disagree at collective 61 of the default group"
std::string describe_disagreement(const Disagreement& disagreement);
// Who called what, and what may have led there. The finding is placed at the odd call.
void add_disagreement(const Disagreement& disagreement, Finding& finding, StallEvidence& evidence);

std::string describe_shortfall(const Shortfall& shortfall);

}  // namespace memvigil
