#pragma once

#include "intake/listener.h"

// The one door through which memvigil's threads are started. Call these within guarded().
namespace memvigil {

// From a call that the job makes on purpose, where any library may start a thread.
void request_threads(Threads least);

// From within an allocation, whose caller may be glibc in the midst of its own work. A thread started within
// dlopen() can abort the process, and one started in a signal handler can deadlock. Then a later call does
// it.
void request_threads_from_allocator(Threads least, const StackSample& stack);

// Off while Python counts the threads after a fork, for which it allocates.
void let_allocations_start_threads(bool is_allowed);

}  // namespace memvigil
