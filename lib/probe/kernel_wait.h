#pragma once

#include <cstdint>

#include "model/threads.h"
#include "probe/tasks.h"

namespace memvigil {

// What one of this process's threads is blocked in. It needs no privilege, and does not stop the thread.
struct KernelWait {
  Wait wait = Wait::kUnknown;
  int lock_holder = 0;
  uintptr_t stack_pointer = 0;  // 0 unless it is blocked
  uintptr_t address = 0;
};

KernelWait read_kernel_wait(const OwnThread& thread);
// Of another process's thread, by its directory in /proc. That needs the right to trace the process.
KernelWait read_kernel_wait(const std::string& directory, char state);

}  // namespace memvigil
