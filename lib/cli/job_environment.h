#pragma once

#include <absl/status/status.h>

#include <string>

#include "cli/environment.h"

namespace memvigil {

// Puts memvigil first in LD_PRELOAD, and the allocator, if one is named, right behind it.
// The job is also told of the limit on memory, which spares its small processes reading that.
absl::Status add_preload(const std::string& allocator, EnvironmentChanges& changes);

void add_python_hooks(EnvironmentChanges& changes);

}  // namespace memvigil
