#include "runtime/spare_stack.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <array>
#include <exception>

#include "base/arena.h"

namespace memvigil {
namespace {

constexpr size_t kStackBytes = 512 << 10;
constexpr size_t kGuardBytes = 64 << 10;  // the largest size of a page

struct SpareStack {
  char* bottom;
  alignas(16) std::array<char, kStackBytes> reserve;  // for a job whose address space is spent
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

// An overflow must fault. The reserve can have no guard, as leak checkers and collectors read all our data.
char* stack_bottom() {
  if (spare_stack.bottom != nullptr) return spare_stack.bottom;
  auto* mapped = static_cast<char*>(
      arena::map_unhooked(nullptr, kGuardBytes + kStackBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const bool is_usable =
      mapped != MAP_FAILED && mprotect(mapped + kGuardBytes, kStackBytes, PROT_READ | PROT_WRITE) == 0;
  return spare_stack.bottom = is_usable ? mapped + kGuardBytes : spare_stack.reserve.data();
}

}  // namespace

void run_on_spare_stack(const std::function<void()>& work) {
  std::exception_ptr failure;
  spare_stack.work = &work;
  spare_stack.failure = &failure;
  getcontext(&spare_stack.callee);
  spare_stack.callee.uc_stack = {.ss_sp = stack_bottom(), .ss_size = kStackBytes};
  spare_stack.callee.uc_link = &spare_stack.caller;
  makecontext(&spare_stack.callee, enter_spare_stack, 0);
  swapcontext(&spare_stack.caller, &spare_stack.callee);
  spare_stack.work = nullptr;
  spare_stack.failure = nullptr;
  if (failure) std::rethrow_exception(failure);
}

}  // namespace memvigil
