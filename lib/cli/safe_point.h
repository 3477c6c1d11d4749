#pragma once

#include <cstdint>
#include <string>

namespace memvigil {

// The main thread of a process that a debugger has stopped.
struct StoppedThread {
  int pid = 0;
  uint64_t address = 0;
  uint64_t stack_pointer = 0;
  uint64_t loader_state = 0;  // the address of _rtld_global
  bool program_has_malloc = false;
  std::string usual_blocked_signals;
};

// The line of /proc that lists them.
std::string read_blocked_signals(int pid);

// Whether it may call dlopen(): it is in neither the allocator nor a signal handler, and no thread is in the
// loader.
bool is_at_safe_point(const StoppedThread& thread);

}  // namespace memvigil
