#include "monitors/leak/python_api.h"

#include <dlfcn.h>
#include <pthread.h>

#include <climits>
#include <exception>
#include <string_view>

#include "base/text.h"

namespace memvigil::python {

constinit Api api{};

namespace {

// Should the job save the threshold meanwhile and set it again later, its collector still runs.
constexpr int kThresholdMargin = 50'000;

constinit int raised_threshold = 0;  // 0 while it is the job's own

template <typename T>
bool look_up(T& target, const char* name) {
  target = reinterpret_cast<T>(dlsym(RTLD_DEFAULT, name));
  return target != nullptr;
}

bool look_up_symbols() {
  bool found = true;
#define MEMVIGIL_FUNCTION(result, name, ...) found = found && look_up(api.name, #name);
  MEMVIGIL_PYTHON_FUNCTIONS(MEMVIGIL_FUNCTION)
#undef MEMVIGIL_FUNCTION
#define MEMVIGIL_TYPE(name) found = found && look_up(api.name, #name);
  MEMVIGIL_PYTHON_TYPES(MEMVIGIL_TYPE)
#undef MEMVIGIL_TYPE
#define MEMVIGIL_FUNCTION(result, name, ...) look_up(api.name, #name);
  MEMVIGIL_NEWER_PYTHON_FUNCTIONS(MEMVIGIL_FUNCTION)
#undef MEMVIGIL_FUNCTION
  dlerror();  // NOLINT(concurrency-mt-unsafe): the job must not find our failures there
  return found;
}

int& young_threshold() { return *reinterpret_cast<int*>(api.generations + 16); }

void restore_threshold() {
  if (raised_threshold != 0 && young_threshold() == raised_threshold) young_threshold() -= kThresholdMargin;
  raised_threshold = 0;
}

// A new object is the last of the youngest generation, whose list is a ring.
char* find_generations() {
  Object list = api.PyList_New(0);
  if (list == nullptr) {
    api.PyErr_Clear();
    return nullptr;
  }
  auto* head = reinterpret_cast<char*>(field<uintptr_t>(list, -16) & ~uintptr_t{3});
  api.Py_DecRef(list);
  return head;
}

}  // namespace

bool bind() {
  static constinit const bool* symbols_found = nullptr;
  if (symbols_found == nullptr) {
    symbols_found = new bool(look_up_symbols());
    pthread_atfork(nullptr, nullptr, restore_threshold);
  }
  if (!*symbols_found || api.PyInterpreterState_Get() != api.PyInterpreterState_Main()) return false;
  const std::string_view version = api.Py_GetVersion();
  api.free_threaded = contains(version, "free-threading");
  api.head = api.free_threaded ? 32 : 16;
  api.layout = python_layout_for(api.free_threaded ? version.substr(0, version.find(' ')) : version);
  // A build that traces references has a longer head.
  if (api.layout == nullptr || field(api.PyType_Type, api.head - 8) != api.PyType_Type) return false;
  api.has_sound_frames = !version.starts_with("3.11.0");
  api.generations = api.free_threaded ? nullptr : find_generations();
  api.dunder_file = api.PyUnicode_InternFromString("__file__");
  api.dunder_module = api.PyUnicode_InternFromString("__module__");
  api.dunder_sizeof = api.PyUnicode_InternFromString("__sizeof__");
  return api.free_threaded ? api.PyUnstable_GC_VisitObjects != nullptr : api.generations != nullptr;
}

void with_threads_stopped(const std::function<void()>& work) {
  if (!api.free_threaded) return work();
  struct Call {
    const std::function<void()>& work;
    bool made = false;
    std::exception_ptr error;
  } call{work};
  // The one public function that stops the world and calls back. The first object ends its visit.
  api.PyUnstable_GC_VisitObjects(
      [](Object /*unused*/, void* context) {
        auto& pending = *static_cast<Call*>(context);
        try {
          if (!pending.made) pending.work();
        } catch (...) {
          pending.error = std::current_exception();
        }
        pending.made = true;
        return 0;
      },
      &call);
  if (call.error) std::rethrow_exception(call.error);
}

// Not gc.disable(): another thread may do the same meanwhile, and that would be undone. A free-threaded
// collector waits for a quarter as many new objects as there are old ones, which a search never makes.
Object call_unobserved(Object function, Object argument) {
  const bool raises = api.generations != nullptr && raised_threshold == 0 && young_threshold() > 0 &&
                      young_threshold() < INT_MAX - kThresholdMargin;
  if (raises) raised_threshold = young_threshold() += kThresholdMargin;
  void* thread = api.PyThreadState_Get();
  if (api.PyThreadState_EnterTracing != nullptr) api.PyThreadState_EnterTracing(thread);
  Object result = api.PyObject_CallFunctionObjArgs(function, argument, nullptr);
  if (api.PyThreadState_LeaveTracing != nullptr) api.PyThreadState_LeaveTracing(thread);
  if (raises) restore_threshold();
  return result;
}

bool is_collector_enabled() {
  return (api.PyGC_IsEnabled != nullptr ? api.PyGC_IsEnabled() : field<int>(api.generations, -12)) != 0;
}

}  // namespace memvigil::python
