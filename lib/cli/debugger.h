#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>

namespace memvigil {

// A gdb that reads no symbols unless told to. It runs in a session of its own, so that Ctrl-C cannot stop it
// while a process is halfway through a call.
class Debugger {
 public:
  static absl::StatusOr<std::unique_ptr<Debugger>> start();
  Debugger(const Debugger&) = delete;
  Debugger& operator=(const Debugger&) = delete;
  ~Debugger();

  // Returns what it printed.
  std::string run(const std::string& command);
  // Nothing if that failed. Then last_output() says why. The other threads stand still during a call.
  std::optional<int64_t> evaluate(const std::string& expression);
  // For one call that may need a lock of theirs.
  std::optional<int64_t> evaluate_beside_threads(const std::string& expression);
  const std::string& last_output() const { return output_; }

  // Stops the process with its main thread chosen, and reads glibc's symbols.
  bool attach(int pid);
  void detach();

 private:
  Debugger(pid_t pid, int socket) : pid_(pid), socket_(socket) {}
  void lift_loader_breakpoints();
  void restart_interrupted_calls();

  pid_t pid_;
  int socket_;
  int target_ = 0;
  std::string output_;
};

// As a C string in one of its expressions.
std::string debugger_text(std::string_view text);

}  // namespace memvigil
