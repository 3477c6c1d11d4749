#include "runtime/spare_stack.h"

#include <ucontext.h>

#include <array>
#include <exception>

namespace memvigil {
namespace {

constexpr size_t kStackBytes = 512 << 10;

// Static, so that a job whose address space is spent can still be reported on. It has no guard page, since
// leak checkers and conservative collectors read all of a library's data.
struct SpareStack {
  alignas(16) std::array<char, kStackBytes> memory;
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

}  // namespace

void run_on_spare_stack(const std::function<void()>& work) {
  std::exception_ptr failure;
  spare_stack.work = &work;
  spare_stack.failure = &failure;
  getcontext(&spare_stack.callee);
  spare_stack.callee.uc_stack = {.ss_sp = spare_stack.memory.data(), .ss_size = kStackBytes};
  spare_stack.callee.uc_link = &spare_stack.caller;
  makecontext(&spare_stack.callee, enter_spare_stack, 0);
  swapcontext(&spare_stack.caller, &spare_stack.callee);
  spare_stack.work = nullptr;
  spare_stack.failure = nullptr;
  if (failure) std::rethrow_exception(failure);
}

}  // namespace memvigil
