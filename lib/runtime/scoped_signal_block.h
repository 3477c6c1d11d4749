#pragma once

#include <csignal>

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

}  // namespace memvigil
