#pragma once

#include <cstdint>
#include <vector>

#include "stack/native_unwind.h"
#include "stack/python_frames.h"

namespace memvigil {

// A stack that is kept, and not yet named.
struct Trace {
  std::vector<uintptr_t> native;
  PythonTrace python;
  bool borrowed = false;    // the Python frames are those of the driving thread
  uint32_t generation = 0;  // tells which libraries were loaded
};

// The calling thread's stack, captured as cheaply as will tell it from others.
class StackSample {
 public:
  // Asking a JVM may wait for its collector, so a caller that holds a lock does without.
  explicit StackSample(bool may_ask_jvm = true);

  uint64_t key() const { return key_; }
  std::span<const uintptr_t> native_frames() const { return native_.frames(); }
  // Call on the same thread, before it returns to the job.
  Trace keep(PythonTraceReader& reader) const;

 private:
  NativeTrace native_;
  PythonThread python_;
  PythonTrace java_;
  uint64_t key_ = 0;
};

// Autograd and XLA allocate on threads with no Python frames, which borrow those of the driving thread.
void make_calling_thread_the_training_thread();
PythonThread training_python_thread();
// They are read through the kernel, so not until the process is watched.
void allow_borrowed_frames(bool is_allowed);

}  // namespace memvigil
