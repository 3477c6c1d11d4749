#pragma once

#include <optional>
#include <string>

#include "model/fit_plan.h"

namespace memvigil {

// What a plan's row of the table of cures goes by: its dearest lever, or none if a smaller batch is all.
std::optional<Lever> leading_lever(const FitPlan& plan);

// The plan, each part with its saving. Then other changes that would each be enough alone.
std::string describe_plan(const Peak& peak, const FitPlan& plan);

}  // namespace memvigil
