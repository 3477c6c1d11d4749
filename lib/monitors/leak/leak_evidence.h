#pragma once

#include "alert/leak_words.h"
#include "detect/leak.h"
#include "monitors/monitor.h"

namespace memvigil {

// Finds a leak's class and the stack that best stands for it. For growth that live bytes do not explain,
// it asks the kernel and the allocator, which takes some milliseconds.
LeakCircumstances gather_evidence(const Leak& leak, MonitorContext& context, NamingEffort effort);

// Whether the user's lines in this stack run only once.
bool is_one_call(const Stack& stack, const MonitorContext& context);

// Whether it has ended, or is so near a limit that its finding must not wait for better evidence.
bool cannot_wait(const Leak& leak, const MonitorContext& context);

}  // namespace memvigil
