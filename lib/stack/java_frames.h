#pragma once

#include <span>

#include "stack/code_range.h"
#include "stack/jvm_abi.h"
#include "stack/python_frames.h"

// Reads a thread's own Java frames through JVMTI. That is allowed only while the thread is in native code,
// and may wait for a collection to end, so hold no lock.
namespace memvigil {

struct Jvm {
  jvm::Interface machine = nullptr;
  jvm::Interface tool = nullptr;
  CodeRange code;
  ptrdiff_t state_from_jni = 0;  // where a thread's state lies, from its JNI interface
  int32_t state_in_native = 0;
};

void start_reading_java(const Jvm& jvm);
// Waits for the readings under way, which a dying JVM would hold for ever.
void stop_reading_java();

// Empty where there is no JVM, or it may not be asked. `native` is the calling thread's stack.
PythonTrace read_java_frames(std::span<const uintptr_t> native);

// Stands for the stack of a thread that is about to enter the JVM's own code, where it cannot be read.
class JavaFramesAhead {
 public:
  JavaFramesAhead();
  JavaFramesAhead(const JavaFramesAhead&) = delete;
  JavaFramesAhead& operator=(const JavaFramesAhead&) = delete;
  ~JavaFramesAhead();

 private:
  PythonTrace frames_;
};

}  // namespace memvigil
