#pragma once

#include <string>

#include "detect/forecaster.h"
#include "model/finding.h"
#include "model/process.h"

namespace memvigil {

// "about 4,900 steps (2 h 10 min) to the cgroup limit of 16 GiB"
std::string describe_time_left(std::optional<double> steps, double seconds, const Limit& limit);

// Fills in the figures, the message and what is left.
void word_forecast(Finding& finding, const Forecast& forecast, const Limit& limit);
void word_forecast_ended(Finding& finding, const Limit& limit);

}  // namespace memvigil
