#include "intake/confinement.h"

#include "intake/child_environment.h"
#include "intake/listener.h"
#include "intake/seccomp_filter.h"
#include "intake/step_clock.h"
#include "runtime/process_state.h"
#include "runtime/service_thread.h"

namespace memvigil {

void before_confinement(const sock_fprog* filter) noexcept {
  if (has_withdrawn()) return;
  const bool was_inside = inside_memvigil;
  const ReentryGuard guard;
  try {
    if (filter != nullptr && (filter->filter == nullptr || filter->len > BPF_MAXINSNS ||
                              is_lenient_filter({filter->filter, filter->len})))
      return;
    // A child of a raw clone() has only a copy of its parent's threads.
    const bool is_copy = intake_listener().is_watching() && !owns_process_state();
    if (!is_copy && step_clock().has_stepped())
      go_passive("it confines itself with a seccomp filter that may forbid memvigil's system calls");
    withdraw();
    // The filter may be for all threads. Each attempt waits a second for a busy one.
    if (!is_copy && !was_inside) wait_for_guarded_work();
    for (int attempt = 0; !is_copy && attempt < 10 && ServiceThread::running_count() > 0; ++attempt)
      ServiceThread::pause_all();
    mark_children_as_confined();
  } catch (const std::exception&) {
    withdraw();
  }
}

}  // namespace memvigil
