#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

// These need no GIL, and are null in a process that has no interpreter.
#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] int Py_AddPendingCall(int (*function)(void*), void* argument);
[[gnu::weak]] const char* Py_GetVersion();
[[gnu::weak]] int Py_IsInitialized();
}
#pragma GCC visibility pop

// Reads CPython's frames without the GIL.
namespace memvigil {

struct PythonPlace {
  std::string file;
  std::string function;
  int line = 0;
  bool is_java = false;  // a JVM's frames travel as Python's do
};

struct PythonFrame {
  std::shared_ptr<const PythonPlace> place;
  bool called_from_native = false;  // the outermost frame of one run of the interpreter's loop
};

using PythonTrace = std::vector<PythonFrame>;  // innermost first

struct PythonThread {
  const void* state = nullptr;  // a PyThreadState
  bool is_caller = false;       // any other thread's frames change underfoot, and are read through the kernel
};

// "3.12.1", or empty where there is no interpreter.
std::string python_version();
bool python_frames_readable();
bool python_is_finalizing();

// The main PyInterpreterState, or null unless an interpreter that we can read is running.
const void* python_main_state();

// An address within the interpreter's binary, or 0.
uintptr_t python_interpreter_address();

// Its state is null if the thread has never run Python.
PythonThread calling_python_thread();

struct ListedPythonThread {
  PythonThread thread;
  uintptr_t pthread = 0;
};
std::vector<ListedPythonThread> list_python_threads();

// Tells stacks apart without decoding them. 0 if the thread has no frames.
uint64_t hash_python_trace(PythonThread thread);

// The class of the exception whose `except` or `finally` it is in, or empty.
std::string handled_exception_of(PythonThread thread);

// Not thread-safe. Remembers a bounded number of places.
class PythonTraceReader {
 public:
  PythonTrace read(PythonThread thread);

 private:
  std::unordered_map<uint64_t, std::shared_ptr<const PythonPlace>> places_;
};

}  // namespace memvigil
