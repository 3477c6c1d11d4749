#include "runtime/spare_stack.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <array>
#include <bit>
#include <cstdint>
#include <exception>
#include <utility>

namespace memvigil {
namespace {

constexpr size_t kStackBytes = 512 << 10;
constexpr size_t kGuardBytes = 64 << 10;  // the largest size of a page

// Static, so that a job whose address space is spent can still be reported on.
struct SpareStack {
  std::array<char, kStackBytes + 2 * kGuardBytes> memory;
  bool is_guarded;
  ucontext_t caller;
  ucontext_t callee;
  const std::function<void()>* work;
  std::exception_ptr* failure;
};

constinit SpareStack spare_stack{};

void enter_spare_stack() {
  try {
    (*spare_stack.work)();
  } catch (...) {
    *spare_stack.failure = std::current_exception();
  }
}

// An overflow must fault, and not write over the data below.
char* guarded_stack_bottom() {
  char* guard =
      spare_stack.memory.data() + -std::bit_cast<uintptr_t>(spare_stack.memory.data()) % kGuardBytes;
  if (!std::exchange(spare_stack.is_guarded, true)) mprotect(guard, kGuardBytes, PROT_NONE);
  return guard + kGuardBytes;
}

}  // namespace

void run_on_spare_stack(const std::function<void()>& work) {
  std::exception_ptr failure;
  spare_stack.work = &work;
  spare_stack.failure = &failure;
  getcontext(&spare_stack.callee);
  spare_stack.callee.uc_stack = {.ss_sp = guarded_stack_bottom(), .ss_size = kStackBytes};
  spare_stack.callee.uc_link = &spare_stack.caller;
  makecontext(&spare_stack.callee, enter_spare_stack, 0);
  swapcontext(&spare_stack.caller, &spare_stack.callee);
  spare_stack.work = nullptr;
  spare_stack.failure = nullptr;
  if (failure) std::rethrow_exception(failure);
}

}  // namespace memvigil
