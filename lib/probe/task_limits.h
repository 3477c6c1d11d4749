#pragma once

namespace memvigil {

// Whether the job is near a limit on its processes and threads, so that one of memvigil's might be the one
// that it lacks.
bool tasks_are_scarce();

}  // namespace memvigil
