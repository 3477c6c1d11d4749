// What a process does to confine itself: seccomp, another root and another user.
// Compiled without exceptions, which allows the tail calls.
#include "confinement.h"

#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <cerrno>

#include "device/loader.h"
#include "intake/child_environment.h"
#include "intake/confinement.h"
#include "intake/process_events.h"
#include "next.h"
#include "own_exports.h"
#include "raw_syscall.h"

namespace memvigil {
namespace {

// libseccomp and browsers ask what the kernel can do by calls that are sure to fail.
void before_seccomp(bool is_strict, bool is_filter, long program) {
  if (is_strict || (is_filter && program != 0))
    before_confinement(is_strict ? nullptr : std::bit_cast<const sock_fprog*>(program));
}

void before_prctl(long option, long mode, long program) {
  if (static_cast<int>(option) == PR_SET_SECCOMP)
    before_seccomp(mode == SECCOMP_MODE_STRICT, mode == SECCOMP_MODE_FILTER, program);
  // It holds for one thread, and glibc aborts if a change of user then fails on another. The next sample or
  // step starts memvigil's threads anew.
  if (static_cast<int>(option) == PR_SET_KEEPCAPS) pause_watching();
}

template <typename Result>
Result with_new_view(Result result) {
  if (result == 0) note_change_of_view();
  return result;
}

// An allocator may call this as it starts, while the next definitions are being looked up.
[[gnu::noinline]] long syscall_early(long number, long a, long b, long c, long d, long e, long f) {
  const long result = raw_syscall(number, a, b, c, d, e, f);
  if (result >= 0 || result < -4095) return result;
  errno = static_cast<int>(-result);
  return -1;
}

[[gnu::noinline]] long syscall_of_note(long number, long a, long b, long c, long d, long e, long f) {
  next_is_ready();
  if (number == SYS_prctl) before_prctl(a, b, c);
  if (number == SYS_seccomp) {
    const auto operation = static_cast<unsigned>(a);
    before_seccomp(operation == SECCOMP_SET_MODE_STRICT && static_cast<unsigned>(b) == 0,
                   operation == SECCOMP_SET_MODE_FILTER, c);
  }
  if (number == SYS_unshare) return unshare(static_cast<int>(a));
  if (number == SYS_setns) return setns(static_cast<int>(a), static_cast<int>(b));
  const long result = next.syscall(number, a, b, c, d, e, f);
  return number == SYS_prctl || number == SYS_seccomp ? result : with_new_view(result);
}

}  // namespace

void* look_up_confining(void* handle, const char* name) {
  void* found = device::next_dlsym()(handle, name);
  if (found != nullptr &&
      (found == reinterpret_cast<void*>(next.prctl) || found == reinterpret_cast<void*>(next.syscall)))
    return own_export(name);
  return found;
}

// Both processors pass integers in the same places, variadic or not. The labels give the symbols their names,
// past glibc's own declarations.
MEMVIGIL_HOOK long hook_syscall(long, long, long, long, long, long, long) asm("syscall");
long hook_syscall(long number, long a, long b, long c, long d, long e, long f) {
  constexpr long kLandlockRestrictSelf = 446;
  switch (number) {
    case SYS_prctl:
    case SYS_seccomp:
    case SYS_unshare:
    case SYS_setns:
    case SYS_chroot:
    case SYS_pivot_root:
    case SYS_setuid:
    case SYS_setreuid:
    case SYS_setresuid:
    case kLandlockRestrictSelf:
      return syscall_of_note(number, a, b, c, d, e, f);
    default:
      if (next.syscall == nullptr) return syscall_early(number, a, b, c, d, e, f);
      return next.syscall(number, a, b, c, d, e, f);
  }
}

MEMVIGIL_HOOK int hook_prctl(int, long, long, long, long) asm("prctl");
int hook_prctl(int option, long a, long b, long c, long d) {
  if (next.prctl == nullptr && option != PR_SET_SECCOMP)
    return static_cast<int>(syscall_early(SYS_prctl, option, a, b, c, d, 0));
  next_is_ready();
  before_prctl(option, a, b);
  return next.prctl(option, a, b, c, d);
}

}  // namespace memvigil

using namespace memvigil;  // NOLINT(google-build-using-namespace): the hooks themselves are global

MEMVIGIL_HOOK int chroot(const char* path) noexcept { return with_new_view(ready_next().chroot(path)); }
MEMVIGIL_HOOK int pivot_root(const char* root, const char* old_root) noexcept {
  return with_new_view(ready_next().pivot_root(root, old_root));
}
MEMVIGIL_HOOK int setuid(uid_t user) noexcept { return with_new_view(ready_next().setuid(user)); }
MEMVIGIL_HOOK int setreuid(uid_t real, uid_t effective) noexcept {
  return with_new_view(ready_next().setreuid(real, effective));
}
MEMVIGIL_HOOK int setresuid(uid_t real, uid_t effective, uid_t saved) noexcept {
  return with_new_view(ready_next().setresuid(real, effective, saved));
}
