#pragma once

#include <csignal>
#include <functional>

// For memvigil's rare, heavy work on a thread of the job's.
namespace memvigil {

// Holds off signals and cancellation, and swallows any SIGPIPE or SIGXFSZ that a write of ours causes.
class ScopedSignalBlock {
 public:
  ScopedSignalBlock();
  ScopedSignalBlock(const ScopedSignalBlock&) = delete;
  ScopedSignalBlock& operator=(const ScopedSignalBlock&) = delete;
  ~ScopedSignalBlock();

 private:
  sigset_t blocked_before_{};
  sigset_t pending_before_{};
  int cancel_state_ = 0;
};

// The job's thread may have as little as 16 KiB of stack. There is one spare, so callers take turns.
void run_on_spare_stack(const std::function<void()>& work);

}  // namespace memvigil
