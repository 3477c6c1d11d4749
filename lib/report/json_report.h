#pragma once

#include <ostream>

#include "report/run.h"

namespace memvigil {

// The one object of `memvigil report --json`.
void write_json_report(const Run& run, std::ostream& out);

}  // namespace memvigil
