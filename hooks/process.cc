// Loading, unloading and leaving.
#include <dlfcn.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "device/loader.h"
#include "heap.h"
#include "intake/process_events.h"
#include "items.h"
#include "next.h"
#include "operators.h"
#include "rebinding.h"

namespace memvigil {
namespace {

[[gnu::constructor]] void begin_at_load() {
  const int saved_errno = errno;
  next_is_ready();
  find_item_functions();
  choose_operator_route();
  // This also wakes the allocator, whose fork handlers must be registered before ours.
  if (malloc_reaches_hooks()) {
    on_library_load(nullptr);
  } else if (device::is_loaded_late()) {
    on_late_library_load(device::own_module()->l_name, start_rebinding);
  } else {
    Dl_info owner{};
    dladdr(dlsym(RTLD_DEFAULT, "malloc"), &owner);
    on_library_load(owner.dli_fname != nullptr ? owner.dli_fname : "another library");
  }
  errno = saved_errno;
}

// The kernel refuses these to a process with threads. It counts a joined thread for a moment longer.
template <typename Call>
int without_own_threads(Call call) {
  next_is_ready();
  if (!pause_watching()) return call();
  int result = call();
  for (int attempt = 0; attempt < 20 && result != 0 && (errno == EINVAL || errno == EUSERS); ++attempt) {
    usleep(500);
    result = call();
  }
  resume_watching();
  return result;
}

}  // namespace
}  // namespace memvigil

using namespace memvigil;  // NOLINT(google-build-using-namespace): the hooks themselves are global

MEMVIGIL_HOOK int dlclose(void* handle) noexcept {
  next_is_ready();
  return while_unloading(next.dlclose, handle);
}

MEMVIGIL_HOOK int unshare(int flags) noexcept {
  return without_own_threads([=] { return next.unshare(flags); });
}

MEMVIGIL_HOOK int setns(int descriptor, int type) noexcept {
  return without_own_threads([=] { return next.setns(descriptor, type); });
}

// Loader workers leave this way, and would otherwise look as if they had been killed.
MEMVIGIL_HOOK void _exit(int code) {
  on_abrupt_exit(code);
  if (next._exit != nullptr) next._exit(code);
  while (true) syscall(SYS_exit_group, code);
}

MEMVIGIL_HOOK void _Exit(int code) noexcept { _exit(code); }
