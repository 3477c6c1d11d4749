#include "intake/seccomp_filter.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace memvigil {
namespace {

#ifdef __x86_64__
constexpr uint32_t kOwnArchitecture = AUDIT_ARCH_X86_64;
#else
constexpr uint32_t kOwnArchitecture = AUDIT_ARCH_AARCH64;
#endif

constexpr uint32_t kUnnamedCall = 1023;  // beyond any that Linux has

// What the accumulator holds at an instruction, if not one known number.
constexpr int64_t kUnreached = -1;
constexpr int64_t kAnyNumber = -2;

struct FilterOutcomes {
  bool may_allow = false;
  bool may_punish = false;
};

bool jump_is_taken(const sock_filter& step, int64_t value) {
  if (BPF_OP(step.code) == BPF_JEQ) return value == step.k;
  if (BPF_OP(step.code) == BPF_JGT) return value > step.k;
  return BPF_OP(step.code) == BPF_JGE ? value >= step.k : (value & step.k) != 0;
}

// For any arguments. Jumps only go forward, so one pass follows every path.
FilterOutcomes outcomes_of(std::span<const sock_filter> program, uint32_t call) {
  FilterOutcomes outcomes;
  std::vector<int64_t> values(program.size(), kUnreached);
  const auto reach = [&](size_t place, int64_t value) {
    if (place >= values.size()) return;
    values[place] = values[place] == kUnreached || values[place] == value ? value : kAnyNumber;
  };
  reach(0, kAnyNumber);
  for (size_t place = 0; place < program.size(); ++place) {
    const sock_filter& step = program[place];
    const int64_t value = values[place];
    if (value == kUnreached) continue;
    if (BPF_CLASS(step.code) == BPF_RET) {
      const uint32_t action = BPF_RVAL(step.code) == BPF_K ? step.k & ~SECCOMP_RET_DATA : SECCOMP_RET_KILL;
      outcomes.may_allow |= action == SECCOMP_RET_ALLOW;
      outcomes.may_punish |= action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_ERRNO;
    } else if (step.code == (BPF_JMP | BPF_JA)) {
      reach(place + 1 + step.k, value);
    } else if (BPF_CLASS(step.code) == BPF_JMP) {
      const bool is_open = value == kAnyNumber || BPF_SRC(step.code) != BPF_K;
      if (is_open || jump_is_taken(step, value)) reach(place + 1 + step.jt, value);
      if (is_open || !jump_is_taken(step, value)) reach(place + 1 + step.jf, value);
    } else if (step.code == (BPF_LD | BPF_ABS) && step.k <= offsetof(seccomp_data, arch)) {
      reach(place + 1, step.k == offsetof(seccomp_data, nr) ? call : kOwnArchitecture);
    } else {
      reach(place + 1, kAnyNumber);
    }
  }
  return outcomes;
}

}  // namespace

bool is_lenient_filter(std::span<const sock_filter> program) {
  for (const uint32_t call : std::initializer_list<uint32_t>{kUnnamedCall, SYS_clone, SYS_futex, SYS_openat,
                                                             SYS_read, SYS_write, SYS_getpid, SYS_gettid}) {
    if (!outcomes_of(program, call).may_allow) return false;
  }
  for (uint32_t call = 0; call <= kUnnamedCall; ++call) {
    if (outcomes_of(program, call).may_punish) return false;
  }
  return true;
}

}  // namespace memvigil
