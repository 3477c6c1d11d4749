#pragma once

#include <string>
#include <vector>

#include "model/threads.h"
#include "report/overview.h"

namespace memvigil {

// A run as it stands now. `answers` are the threads of the processes that answered a roll call.
std::string status_text(const Overview& overview, const std::vector<ProcessView>& answers, const Style& style,
                        bool in_full);
std::string status_json(const Overview& overview, const std::vector<ProcessView>& answers);

}  // namespace memvigil
