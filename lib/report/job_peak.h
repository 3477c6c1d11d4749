#pragma once

#include <optional>
#include <vector>

#include "model/process.h"

namespace memvigil {

// The processes that drew on the same host limit as this one, so many seconds after it began. It comes first.
std::vector<const ProcessRecord*> sharers_of_limit(const std::vector<ProcessRecord>& processes,
                                                   const ProcessRecord& process, double seconds);

// The sum of their host peaks under that limit. Parts that several workers or ranks have alike become one.
std::optional<Peak> sum_peaks(const std::vector<const ProcessRecord*>& sharers, int64_t limit);

// What stands for a whole run: the job's peak on the host of this process, and the highest on any device.
std::vector<Peak> peaks_of_run(const std::vector<ProcessRecord>& processes, const ProcessRecord& main);

}  // namespace memvigil
