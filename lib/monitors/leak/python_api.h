#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>

#include "stack/python_layout.h"

// Needs no GIL and no bind(). Null in a process that has no interpreter.
extern "C" [[gnu::weak, gnu::visibility("default")]] int Py_AddPendingCall(int (*function)(void*),
                                                                           void* argument);

// The interpreter that this process runs, bound late: an embedding program may load it long after memvigil.
namespace memvigil::python {

using Object = void*;  // a PyObject*

struct MethodDefinition {
  const char* name;
  Object (*function)(Object self, Object arguments);
  int flags = 1;  // METH_VARARGS
  const char* doc = nullptr;
};

#define MEMVIGIL_PYTHON_FUNCTIONS(X)                                    \
  X(int, PyArg_ParseTuple, Object, const char*, ...)                    \
  X(Object, PyCFunction_GetSelf, Object)                                \
  X(Object, PyCFunction_NewEx, const MethodDefinition*, Object, Object) \
  X(void*, PyCapsule_GetPointer, Object, const char*)                   \
  X(Object, PyCapsule_New, void*, const char*, void (*)(Object))        \
  X(int, PyDict_Next, Object, ptrdiff_t*, Object*, Object*)             \
  X(int, PyDict_SetItemString, Object, const char*, Object)             \
  X(void, PyErr_Clear, void)                                            \
  X(Object, PyFunction_GetClosure, Object)                              \
  X(Object, PyFunction_GetModule, Object)                               \
  X(Object, PyImport_GetModuleDict, void)                               \
  X(void*, PyInterpreterState_Get, void)                                \
  X(Object, PyInterpreterState_GetDict, void*)                          \
  X(void*, PyInterpreterState_Main, void)                               \
  X(void*, PyInterpreterState_ThreadHead, void*)                        \
  X(int, PyList_Append, Object, Object)                                 \
  X(Object, PyList_New, ptrdiff_t)                                      \
  X(long, PyLong_AsLong, Object)                                        \
  X(Object, PyModule_GetDict, Object)                                   \
  X(Object, PyModule_New, const char*)                                  \
  X(Object, PyObject_CallFunctionObjArgs, Object, ...)                  \
  X(int, PyObject_GC_IsTracked, Object)                                 \
  X(int, PyObject_IS_GC, Object)                                        \
  X(int, PyObject_IsTrue, Object)                                       \
  X(Object, PySys_GetObject, const char*)                               \
  X(void*, PyThreadState_Get, void)                                     \
  X(void*, PyThreadState_Next, void*)                                   \
  X(int, PyType_IsSubtype, Object, Object)                              \
  X(Object, PyUnicode_InternFromString, const char*)                    \
  X(uint32_t, PyUnicode_ReadChar, Object, ptrdiff_t)                    \
  X(Object, Py_BuildValue, const char*, ...)                            \
  X(void, Py_DecRef, Object)                                            \
  X(const char*, Py_GetVersion, void)                                   \
  X(void, Py_IncRef, Object)

// Null in the versions that lack them.
#define MEMVIGIL_NEWER_PYTHON_FUNCTIONS(X)   \
  X(int, PyGC_IsEnabled, void)               \
  X(void, PyThreadState_EnterTracing, void*) \
  X(void, PyThreadState_LeaveTracing, void*) \
  X(void, PyUnstable_GC_VisitObjects, int (*)(Object, void*), void*)

// clang-format off
#define MEMVIGIL_PYTHON_TYPES(X) \
  X(PyAsyncGen_Type) X(PyBaseObject_Type) X(PyByteArray_Type) X(PyCFunction_Type) X(PyCell_Type) \
  X(PyCode_Type) X(PyCoro_Type) X(PyDict_Type) X(PyFrame_Type) X(PyFrozenSet_Type) X(PyFunction_Type) \
  X(PyGen_Type) X(PyList_Type) X(PyMethodDescr_Type) X(PyModule_Type) X(PySet_Type) X(PyTuple_Type) \
  X(PyType_Type)
// clang-format on

struct Api {
#define MEMVIGIL_FUNCTION(result, name, ...) result (*name)(__VA_ARGS__);
  MEMVIGIL_PYTHON_FUNCTIONS(MEMVIGIL_FUNCTION)
  MEMVIGIL_NEWER_PYTHON_FUNCTIONS(MEMVIGIL_FUNCTION)
#undef MEMVIGIL_FUNCTION
#define MEMVIGIL_TYPE(name) Object name;
  MEMVIGIL_PYTHON_TYPES(MEMVIGIL_TYPE)
#undef MEMVIGIL_TYPE

  const PythonLayout* layout;
  size_t head;  // sizeof(PyObject)
  bool free_threaded;
  bool has_sound_frames;  // 3.11.0 lists a frame while it frees the frame's variables
  char* generations;      // the collector's three lists, youngest first; null if free-threaded
  Object dunder_file, dunder_module, dunder_sizeof;
};

// Valid once bind() has succeeded.
extern Api api;

// Call on a thread that runs Python. False in a subinterpreter, and for a version whose layout is unknown.
bool bind();

template <typename T = Object>
T field(const void* object, ptrdiff_t offset) {
  T value;
  std::memcpy(&value, static_cast<const char*>(object) + offset, sizeof value);
  return value;
}

// Runs `work` while no other thread runs Python. It must run no Python code itself.
void with_threads_stopped(const std::function<void()>& work);

// Calls a Python function out of sight of debuggers and profilers (from 3.11), and without letting its
// allocations start a collection of the job's heap.
Object call_unobserved(Object function, Object argument);

bool is_collector_enabled();

}  // namespace memvigil::python
