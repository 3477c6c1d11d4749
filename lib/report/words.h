#pragma once

#include <string>
#include <string_view>

#include "model/process.h"
#include "report/series.h"

// Figures as every form of report puts them.
namespace memvigil {

std::string describe_ending(const ProcessRecord& process);
std::string iso_time(double seconds_since_1970);

// "1 step", "1,200 steps"
std::string counted(int64_t count, std::string_view noun, std::string_view plural_ending = "s");

// "+3.1 MiB", "-2 KiB", "0 B"
std::string format_change(double bytes);

// "+3.1 MiB/step", or per second without steps, or "flat".
std::string describe_trend(const SeriesSummary& series);

}  // namespace memvigil
