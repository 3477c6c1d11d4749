// Ending other processes, and learning how they ended: see intake/signal_events.h.
// Compiled without exceptions: a thread that is cancelled unwinds through a wait with the job's runtime.
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>

#include "intake/signal_events.h"
#include "next.h"

using namespace memvigil;  // NOLINT(google-build-using-namespace): the hooks themselves are global

namespace {

pid_t with_status_noted(pid_t child, const int* status) {
  if (child > 0 && status != nullptr && WIFSIGNALED(*status)) note_signal(child, WTERMSIG(*status), false);
  return child;
}

}  // namespace

MEMVIGIL_HOOK int kill(pid_t target, int signal) noexcept {
  note_signal(target, signal, true);
  return ready_next().kill(target, signal);
}

MEMVIGIL_HOOK int killpg(pid_t group, int signal) noexcept {
  note_signal(-group, signal, true);
  return ready_next().killpg(group, signal);
}

MEMVIGIL_HOOK pid_t waitpid(pid_t child, int* status, int options) {
  return with_status_noted(ready_next().waitpid(child, status, options), status);
}

MEMVIGIL_HOOK pid_t wait4(pid_t child, int* status, int options, rusage* usage) noexcept {
  return with_status_noted(ready_next().wait4(child, status, options, usage), status);
}
