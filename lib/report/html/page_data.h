#pragma once

#include <string>

#include "report/overview.h"

namespace memvigil {

// The JSON that the page draws. Its size is bounded, whatever the size of the run.
std::string page_data(const Overview& overview);

}  // namespace memvigil
