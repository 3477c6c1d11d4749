#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "cli/attach/process_image.h"

namespace memvigil {

// The main thread of a process that has been stopped.
struct StoppedThread {
  int pid = 0;
  uint64_t address = 0;
  uint64_t stack_pointer = 0;
  uint64_t loader_state = 0;  // the address of _rtld_global
  std::string usual_blocked_signals;
};

bool is_part_of_glibc(std::string_view path);

// As the process itself knows it, which in a container is another number.
int own_pid_of(int pid);

// The line of /proc that lists them.
std::string read_blocked_signals(int pid);

// Seen without stopping the process: there would be no use in stopping it now.
bool waits_at_unsafe_point(int pid);

// The address of dlopen()'s lock if the thread may call that: it is in neither the allocator nor a signal
// handler, and no thread is in the loader.
std::optional<uint64_t> load_lock_at_safe_point(const StoppedThread& thread, const ProcessImage& image);

}  // namespace memvigil
