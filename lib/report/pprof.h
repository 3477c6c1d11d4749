#pragma once

#include <string>

#include "report/run.h"

namespace memvigil {

// The live and grown bytes of every site, as an uncompressed profile.proto.
std::string pprof_profile(const Run& run);

}  // namespace memvigil
