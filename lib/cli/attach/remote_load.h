#pragma once

#include <absl/status/status.h>

#include <string>

namespace memvigil {

// Has a process's main thread call dlopen() at a safe point. This process may die at any instant: the other
// then either goes on untouched, or finishes the call and goes on, by itself.
//
// Ok once the call has returned, whatever it gave. Unavailable if the process has yet to finish it.
absl::Status load_remotely(int pid, const std::string& library);

// Does so with a child first. A kernel or processor that took the frames wrongly would break the job.
absl::Status try_load_on_own_child();

}  // namespace memvigil
