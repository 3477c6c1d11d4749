#include "stack/trace.h"

#include <pthread.h>

#include <atomic>

#include "base/hash.h"
#include "stack/java_frames.h"
#include "stack/modules.h"

namespace memvigil {
namespace {

constinit std::atomic<pthread_t> training_thread = 0;
constinit std::atomic<const void*> training_state = nullptr;
constinit std::atomic<bool> may_borrow_frames = false;

}  // namespace

void make_calling_thread_the_training_thread() {
  training_thread.store(pthread_self(), std::memory_order_relaxed);
  training_state.store(calling_python_thread().state, std::memory_order_relaxed);
}

PythonThread training_python_thread() { return {training_state.load(std::memory_order_relaxed), false}; }

void allow_borrowed_frames(bool is_allowed) { may_borrow_frames = is_allowed; }

StackSample::StackSample(bool may_ask_jvm) : python_(calling_python_thread()) {
  capture_native_trace(native_);
  key_ = hash_python_trace(python_);
  if (key_ == 0 && may_ask_jvm) java_ = read_java_frames(native_.frames());
  for (const PythonFrame& frame : java_)
    key_ = hash_text(frame.place->function, mix(key_, frame.place->line));
  if (pthread_self() == training_thread.load(std::memory_order_relaxed)) {
    training_state.store(python_.state, std::memory_order_relaxed);
  } else if (key_ == 0 && may_borrow_frames.load(std::memory_order_relaxed)) {
    python_ = training_python_thread();
    key_ = hash_python_trace(python_);
  }
  key_ = hash_words(native_.frames(), key_);
}

Trace StackSample::keep(PythonTraceReader& reader) const {
  Trace trace{{native_.frames().begin(), native_.frames().end()},
              java_.empty() ? reader.read(python_) : java_,
              false,
              module_generation()};
  trace.borrowed = java_.empty() && !python_.is_caller && !trace.python.empty();
  return trace;
}

}  // namespace memvigil
