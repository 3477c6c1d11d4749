#include "python/api.h"

#include <dlfcn.h>

#include <exception>
#include <string_view>

#include "base/text.h"

namespace memvigil::python {

constinit Api api{};

namespace {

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
#define MEMVIGIL_OBJECT(name) found = found && look_up(api.name, #name);
  MEMVIGIL_PYTHON_OBJECTS(MEMVIGIL_OBJECT)
#undef MEMVIGIL_OBJECT
#define MEMVIGIL_FUNCTION(result, name, ...) look_up(api.name, #name);
  MEMVIGIL_SOME_PYTHON_FUNCTIONS(MEMVIGIL_FUNCTION)
#undef MEMVIGIL_FUNCTION
  dlerror();  // NOLINT(concurrency-mt-unsafe): the job must not find our failures there
  return found;
}

// A new object is the last of the youngest generation, whose list is a ring.
char* find_generations() {
  Object list = api.PyList_New(0);
  if (list == nullptr) {
    api.PyErr_Clear();
    return nullptr;
  }
  auto* head = reinterpret_cast<char*>(field<uintptr_t>(list, -offset::kLinksBytes) & ~uintptr_t{3});
  api.Py_DecRef(list);
  return head;
}

}  // namespace

bool bind() {
  static constinit const bool* symbols_found = nullptr;
  if (symbols_found == nullptr) symbols_found = new bool(look_up_symbols());
  if (!*symbols_found || api.PyInterpreterState_Get() != api.PyInterpreterState_Main()) return false;
  const std::string_view version = api.Py_GetVersion();
  api.free_threaded = contains(version, "free-threading");
  api.layout = python_layout_for(version);
  if (api.layout == nullptr) return false;
  api.head = api.layout->head;
  // A build that traces references has a longer head.
  if (field(api.PyType_Type, api.head - 8) != api.PyType_Type) return false;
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

Object vectorcall(Object callable, const Object* arguments, size_t count, Object keywords) {
  if (api.PyObject_Vectorcall != nullptr)
    return api.PyObject_Vectorcall(callable, arguments, count, keywords);
  return api._PyObject_MakeTpCall(api.PyThreadState_Get(), callable, arguments, count & PTRDIFF_MAX,
                                  keywords);
}

}  // namespace memvigil::python
