#pragma once

#include <functional>

namespace memvigil {

// The job's thread may have as little as 16 KiB of stack. There is one spare, so callers take turns.
void run_on_spare_stack(const std::function<void()>& work);

}  // namespace memvigil
