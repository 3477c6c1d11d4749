#pragma once

#include <string>
#include <vector>

#include "model/threads.h"
#include "report/overview.h"

namespace memvigil {

bool has_not_ended(const ProcessRecord& process);
// Null if it gave none.
const ProcessView* answer_of(const ProcessRecord& process, const std::vector<ProcessView>& answers);
std::vector<ThreadGroup> groups_of(const std::vector<ProcessView>& answers);

// A run as it stands now. `answers` are the threads of the processes that answered.
std::string status_text(const Overview& overview, const std::vector<ProcessView>& answers, const Style& style,
                        bool in_full);

// The same from its records alone, for a view that is redrawn.
std::string watch_text(const Overview& overview, const Style& style, bool in_full, bool is_over);

}  // namespace memvigil
