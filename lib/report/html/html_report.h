#pragma once

#include <string>

#include "report/overview.h"

namespace memvigil {

// One page that needs no network and no other file.
std::string html_report(const Overview& overview);

}  // namespace memvigil
