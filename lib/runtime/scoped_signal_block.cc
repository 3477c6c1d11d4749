#include "runtime/scoped_signal_block.h"

#include <pthread.h>
#include <ucontext.h>

#include <array>
#include <exception>
#include <utility>

namespace memvigil {
namespace {

struct SpareStack {
  alignas(64) std::array<char, 512 << 10> memory;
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

ScopedSignalBlock::ScopedSignalBlock() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &blocked_before_);
  sigpending(&pending_before_);
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
}

ScopedSignalBlock::~ScopedSignalBlock() {
  sigset_t pending;
  sigpending(&pending);
  for (const int signal : {SIGPIPE, SIGXFSZ}) {
    if (sigismember(&pending, signal) == 0 || sigismember(&pending_before_, signal) == 1) continue;
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    const timespec at_once{};
    sigtimedwait(&only, nullptr, &at_once);
  }
  pthread_setcancelstate(cancel_state_, nullptr);
  pthread_sigmask(SIG_SETMASK, &blocked_before_, nullptr);
}

void run_on_spare_stack(const std::function<void()>& work) {
  std::exception_ptr failure;
  spare_stack.work = &work;
  spare_stack.failure = &failure;
  getcontext(&spare_stack.callee);
  spare_stack.callee.uc_stack = {.ss_sp = spare_stack.memory.data(), .ss_size = spare_stack.memory.size()};
  spare_stack.callee.uc_link = &spare_stack.caller;
  makecontext(&spare_stack.callee, enter_spare_stack, 0);
  swapcontext(&spare_stack.caller, &spare_stack.callee);
  spare_stack.work = nullptr;
  spare_stack.failure = nullptr;
  if (failure) std::rethrow_exception(failure);
}

}  // namespace memvigil
