#pragma once

#include <string>

#include "report/run.h"

namespace memvigil {

// What `memvigil run` prints when the job ends: one line for a healthy job. Each line ends in a newline.
std::string closing_summary(const Run& run);

}  // namespace memvigil
