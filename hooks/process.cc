// Loading, unloading and leaving.
#include <dlfcn.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "abort.h"
#include "base/reentry.h"
#include "base/text.h"
#include "device/loader.h"
#include "heap.h"
#include "intake/child_environment.h"
#include "intake/process_events.h"
#include "items.h"
#include "next.h"
#include "operators.h"
#include "raw_syscall.h"
#include "rebinding.h"
#include "stack/code_range.h"
#include "standing_aside.h"

namespace memvigil {
namespace {

// Whoever links or imports the library there means to be watched. Whoever inherits a preload does not.
void tell_of_unfit_libc() {
  constexpr std::string_view kWarning =
      "memvigil: warning: this process is not watched, since its C library is not the glibc that "
      "libmemvigil.so was built for, or a later one. Use the wheel, or build memvigil on this system\n";
  const char* preload = std::getenv("LD_PRELOAD");
  if (preload == nullptr || !contains(preload, "memvigil"))
    raw_syscall(SYS_write, STDERR_FILENO, std::bit_cast<long>(kWarning.data()), kWarning.size());
}

void begin_as_preloaded(std::span<char*> words) {
  const HeapLeftAlone unless_started;
  // A program may be linked to one copy of the library, and be preloaded with another.
  if (!device::is_own(dlsym(RTLD_DEFAULT, "memvigil_version"))) return on_second_copy();
  const char* path = device::own_module()->l_name;
  find_item_functions();
  choose_operator_route();
  find_exception_runtime();
  if (malloc_reaches_hooks()) {
    // Another allocator's fork handlers must be registered before ours, and its first call does that.
    if (!system_code().libc.holds(reinterpret_cast<const void*>(next.malloc))) next.free(next.malloc(1));
    return on_library_load(words, path, true, nullptr);
  }
  Dl_info owner{};
  dladdr(dlsym(RTLD_DEFAULT, "malloc"), &owner);
  on_library_load(words, path, false, owner.dli_fname != nullptr ? owner.dli_fname : "another library");
}

// Only glibc gives a constructor these arguments.
[[gnu::constructor]] void begin_at_load(int count, char** arguments) {
  const int saved_errno = errno;
  next_is_ready();
  if (stands_aside() && !has_unfit_libc()) on_sanitizer(has_thread_sanitizer());
  if (has_unfit_libc()) {
    tell_of_unfit_libc();
  } else if (const std::span words(arguments, count); device::is_loaded_late()) {
    find_item_functions();
    choose_operator_route();
    on_late_library_load(words, device::own_module()->l_name, start_rebinding);
  } else if (stands_aside()) {
    on_library_load(words, device::own_module()->l_name, false, nullptr);
  } else {
    begin_as_preloaded(words);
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
  const int result = without_own_threads([=] { return next.setns(descriptor, type); });
  if (result == 0 && (type == 0 || (type & CLONE_NEWNS) != 0)) note_change_of_view();
  return result;
}

// Loader workers leave this way, and would otherwise look as if they had been killed.
MEMVIGIL_HOOK void _exit(int code) {
  on_abrupt_exit(code);
  if (next._exit != nullptr) next._exit(code);
  while (true) syscall(SYS_exit_group, code);
}

MEMVIGIL_HOOK void _Exit(int code) noexcept { _exit(code); }
