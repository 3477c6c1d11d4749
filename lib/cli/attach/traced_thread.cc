#include "cli/attach/traced_thread.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <csignal>
#include <utility>

#include "base/clock.h"

namespace memvigil {

TracedThread::TracedThread(int tid)
    : tid_(tid), is_traced_(ptrace(PTRACE_SEIZE, tid, nullptr, uintptr_t{PTRACE_O_TRACESYSGOOD}) == 0) {}

TracedThread::~TracedThread() {
  if (is_traced_) ptrace(PTRACE_DETACH, tid_, nullptr, signal_);
}

TracedThread::Stop TracedThread::await_stop() {
  constexpr double kPatience = 10;
  constexpr timespec kLook{.tv_nsec = 5'000'000};
  sigset_t news;
  sigemptyset(&news);
  sigaddset(&news, SIGCHLD);
  siginfo_t stop{};
  // A wait that consumed the stop would drop its signal, if this process then died.
  for (const double deadline = monotonic_seconds() + kPatience;
       waitid(P_PID, tid_, &stop, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 && stop.si_pid == 0 &&
       monotonic_seconds() < deadline;)
    sigtimedwait(&news, nullptr, &kLook);
  is_stopped_ = stop.si_code == CLD_TRAPPED;
  if (!is_stopped_) return Stop::kLost;
  if (stop.si_status == (SIGTRAP | 0x80)) return Stop::kSystemCall;
  if (stop.si_status >= NSIG) return (stop.si_status & 0xff) == SIGTRAP ? Stop::kAsked : Stop::kLost;
  signal_ = stop.si_status;
  return Stop::kSignal;
}

TracedThread::Stop TracedThread::interrupt() {
  ptrace(PTRACE_INTERRUPT, tid_, nullptr, nullptr);
  if (is_stopped_) ptrace(PTRACE_CONT, tid_, nullptr, std::exchange(signal_, 0));
  return await_stop();
}

TracedThread::Stop TracedThread::run_to_system_call() {
  ptrace(PTRACE_SYSCALL, tid_, nullptr, std::exchange(signal_, 0));
  return await_stop();
}

std::optional<Registers> TracedThread::registers() const {
  Registers registers{};
  iovec buffer{&registers, sizeof registers};
  const bool is_read = ptrace(PTRACE_GETREGSET, tid_, uintptr_t{NT_PRSTATUS}, &buffer) == 0;
  return is_read && buffer.iov_len == sizeof registers ? std::optional(registers) : std::nullopt;
}

bool TracedThread::set_registers(Registers registers) const {
  iovec buffer{&registers, sizeof registers};
  return ptrace(PTRACE_SETREGSET, tid_, uintptr_t{NT_PRSTATUS}, &buffer) == 0;
}

std::optional<uint64_t> TracedThread::blocked_signals() const {
  uint64_t signals = 0;
  return ptrace(PTRACE_GETSIGMASK, tid_, sizeof signals, &signals) == 0 ? std::optional(signals)
                                                                        : std::nullopt;
}

void TracedThread::block_signals(uint64_t signals) const {
  ptrace(PTRACE_SETSIGMASK, tid_, sizeof signals, &signals);
}

bool TracedThread::write(uint64_t address, std::string_view bytes) const {
  const iovec local{const_cast<char*>(bytes.data()), bytes.size()};
  const iovec remote{reinterpret_cast<void*>(address), bytes.size()};
  return process_vm_writev(tid_, &local, 1, &remote, 1, 0) == std::ssize(bytes);
}

}  // namespace memvigil
