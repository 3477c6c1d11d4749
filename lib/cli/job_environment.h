#pragma once

#include <absl/status/status.h>

#include <string>

#include "cli/environment.h"

namespace memvigil {

// Puts memvigil first in LD_PRELOAD, and the allocator, if one is named, right behind it.
absl::Status add_preload(const std::string& allocator, EnvironmentChanges& changes);

void add_python_hooks(EnvironmentChanges& changes);

}  // namespace memvigil
