#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "cli/attach/signal_frame.h"
#include "runtime/scoped_signal_block.h"

namespace memvigil {

// One thread under ptrace. No breakpoint or trap is set, and no signal is taken from it, so the kernel can
// let it go at any instant. The caller takes no signals meanwhile.
class TracedThread {
 public:
  enum class Stop : uint8_t { kAsked, kSystemCall, kSignal, kLost };  // lost: ended, suspended or stuck

  explicit TracedThread(int tid);
  TracedThread(const TracedThread&) = delete;
  TracedThread& operator=(const TracedThread&) = delete;
  ~TracedThread();
  explicit operator bool() const { return is_traced_; }  // if not, errno is set

  // A stopped thread first finishes its system call.
  Stop interrupt();
  Stop run_to_system_call();

  std::optional<Registers> registers() const;
  bool set_registers(Registers registers) const;
  std::optional<uint64_t> blocked_signals() const;
  void block_signals(uint64_t signals) const;
  bool write(uint64_t address, std::string_view bytes) const;

 private:
  Stop await_stop();

  ScopedSignalBlock signals_blocked_;
  int tid_;
  bool is_traced_;
  bool is_stopped_ = false;
  uintptr_t signal_ = 0;  // that it was about to take
};

}  // namespace memvigil
