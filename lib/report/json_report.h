#pragma once

#include <ostream>

#include "report/overview.h"

namespace memvigil {

// The one object of `memvigil report --json`.
void write_json_report(const Overview& overview, std::ostream& out);

// That of `memvigil status --json`.
std::string status_json(const Run& run, const std::vector<ProcessView>& answers);

}  // namespace memvigil
