#include "monitors/leak/holder_prompter.h"

#include <algorithm>
#include <atomic>
#include <utility>

// Part of Python's stable ABI, and null in a process that has no interpreter.
#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] int Py_AddPendingCall(int (*function)(void*), void* argument);
[[gnu::weak]] int Py_IsInitialized();
[[gnu::weak]] void* PySys_GetObject(const char* name);
[[gnu::weak]] void* PyObject_CallObject(void* callable, void* arguments);
[[gnu::weak]] int PyObject_IsTrue(void* object);
[[gnu::weak]] void Py_DecRef(void* object);
}
#pragma GCC visibility pop

namespace memvigil {
namespace {

constexpr double kPromptInterval = 0.5;

constinit std::atomic<bool> search_goes_on = false;

// Runs on Python's main thread, with the GIL. An exception, such as KeyboardInterrupt, is the job's.
int run_holder_search(void* /*unused*/) {
  void* search = PySys_GetObject("_memvigil_search");
  if (search == nullptr) return 0;
  void* result = PyObject_CallObject(search, nullptr);
  if (result == nullptr) return -1;
  search_goes_on = PyObject_IsTrue(result) == 1;
  Py_DecRef(result);
  return 0;
}

}  // namespace

bool HolderPrompter::has_leak_outside_steps() const {
  return std::ranges::any_of(context_.journal.record().findings, [&](const Finding& finding) {
    return finding.kind == Kind::kLeak && finding.active && finding.holder.empty() &&
           (context_.steps.taken == 0 || !finding.bytes_per_step);
  });
}

// One call at a time: Python's queue is short, and the job may need it.
void HolderPrompter::review() {
  if (Py_AddPendingCall == nullptr || context_.now < due_) return;
  const uint64_t revision = context_.journal.revision();
  const bool findings_changed = std::exchange(revision_, revision) != revision;
  if (!search_goes_on.exchange(false) && !findings_changed) return;
  due_ = context_.now + kPromptInterval;
  if (has_leak_outside_steps() && Py_IsInitialized() != 0) Py_AddPendingCall(run_holder_search, nullptr);
}

}  // namespace memvigil
