#include "runtime/scoped_signal_block.h"

#include <pthread.h>
#include <cerrno>
#include <initializer_list>

namespace memvigil {

ScopedSignalBlock::ScopedSignalBlock() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &blocked_before_);
  sigpending(&pending_before_);
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
}

ScopedSignalBlock::~ScopedSignalBlock() {
  const int saved_errno = errno;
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
  errno = saved_errno;
}

}  // namespace memvigil
