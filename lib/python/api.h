#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>

#include "stack/python_frames.h"
#include "stack/python_layout.h"

// The interpreter that this process runs, bound late: an embedding program may load it long after memvigil.
namespace memvigil::python {

namespace offset = python_offset;

using Object = void*;  // a PyObject*

// `count` may have its top bit set. The values for `keywords` follow the other arguments.
using Vectorcall = Object (*)(Object callable, const Object* arguments, size_t count, Object keywords);

inline constexpr int kTupleOfArguments = 1, kOneArgument = 8;  // METH_VARARGS and METH_O

struct MethodDefinition {
  const char* name;
  Object (*function)(Object self, Object arguments);
  int flags = kTupleOfArguments;
  const char* doc = nullptr;
};

#define MEMVIGIL_PYTHON_FUNCTIONS(X)                                    \
  X(int, PyArg_Parse, Object, const char*, ...)                         \
  X(int, PyArg_ParseTuple, Object, const char*, ...)                    \
  X(Object, PyCFunction_GetSelf, Object)                                \
  X(Object, PyCFunction_NewEx, const MethodDefinition*, Object, Object) \
  X(void*, PyCapsule_GetPointer, Object, const char*)                   \
  X(Object, PyCapsule_New, void*, const char*, void (*)(Object))        \
  X(Object, PyDict_GetItemString, Object, const char*)                  \
  X(int, PyDict_Next, Object, ptrdiff_t*, Object*, Object*)             \
  X(int, PyDict_SetItemString, Object, const char*, Object)             \
  X(void, PyErr_Clear, void)                                            \
  X(void, PyErr_Fetch, Object*, Object*, Object*)                       \
  X(Object, PyErr_NoMemory, void)                                       \
  X(void, PyErr_NormalizeException, Object*, Object*, Object*)          \
  X(void, PyErr_Restore, Object, Object, Object)                        \
  X(void, PyErr_SetObject, Object, Object)                              \
  X(Object, PyEval_GetBuiltins, void)                                   \
  X(Object, PyEval_GetFrame, void)                                      \
  X(Object, PyFrame_GetCode, Object)                                    \
  X(Object, PyFunction_GetClosure, Object)                              \
  X(Object, PyFunction_GetCode, Object)                                 \
  X(Object, PyFunction_GetDefaults, Object)                             \
  X(Object, PyFunction_GetKwDefaults, Object)                           \
  X(Object, PyFunction_GetModule, Object)                               \
  X(int, PyGILState_Ensure, void)                                       \
  X(void, PyGILState_Release, int)                                      \
  X(Object, PyImport_GetModuleDict, void)                               \
  X(void*, PyInterpreterState_Get, void)                                \
  X(Object, PyInterpreterState_GetDict, void*)                          \
  X(void*, PyInterpreterState_Main, void)                               \
  X(void*, PyInterpreterState_ThreadHead, void*)                        \
  X(Object, PyIter_Next, Object)                                        \
  X(int, PyList_Append, Object, Object)                                 \
  X(Object, PyList_GetItem, Object, ptrdiff_t)                          \
  X(Object, PyList_New, ptrdiff_t)                                      \
  X(ptrdiff_t, PyList_Size, Object)                                     \
  X(long, PyLong_AsLong, Object)                                        \
  X(Object, PyLong_FromVoidPtr, void*)                                  \
  X(Object, PyMethod_New, Object, Object)                               \
  X(Object, PyModule_GetDict, Object)                                   \
  X(Object, PyModule_New, const char*)                                  \
  X(Object, PyObject_CallFunctionObjArgs, Object, ...)                  \
  X(Object, PyObject_CallMethod, Object, const char*, const char*, ...) \
  X(Object, PyObject_Dir, Object)                                       \
  X(void, PyObject_Free, void*)                                         \
  X(int, PyObject_GC_IsTracked, Object)                                 \
  X(Object, PyObject_GenericGetDict, Object, void*)                     \
  X(Object, PyObject_GetAttr, Object, Object)                           \
  X(Object, PyObject_GetAttrString, Object, const char*)                \
  X(Object, PyObject_GetIter, Object)                                   \
  X(int, PyObject_IS_GC, Object)                                        \
  X(int, PyObject_IsTrue, Object)                                       \
  X(int, PySet_Add, Object, Object)                                     \
  X(int, PySet_Contains, Object, Object)                                \
  X(Object, PySys_GetObject, const char*)                               \
  X(void, PyThreadState_Clear, void*)                                   \
  X(void, PyThreadState_Delete, void*)                                  \
  X(void*, PyThreadState_Get, void)                                     \
  X(void*, PyThreadState_New, void*)                                    \
  X(void*, PyThreadState_Next, void*)                                   \
  X(int, PyThreadState_SetAsyncExc, unsigned long, Object)              \
  X(Object, PyTuple_GetItem, Object, ptrdiff_t)                         \
  X(ptrdiff_t, PyTuple_Size, Object)                                    \
  X(Object, PyType_FromSpec, const void*)                               \
  X(Object, PyType_GenericAlloc, Object, ptrdiff_t)                     \
  X(int, PyType_IsSubtype, Object, Object)                              \
  X(Object, PyUnicode_InternFromString, const char*)                    \
  X(uint32_t, PyUnicode_ReadChar, Object, ptrdiff_t)                    \
  X(Object, PyVectorcall_Call, Object, Object, Object)                  \
  X(Object, Py_BuildValue, const char*, ...)                            \
  X(void, Py_DecRef, Object)                                            \
  X(const char*, Py_GetVersion, void)                                   \
  X(void, Py_IncRef, Object)                                            \
  X(int, _PyOS_IsMainThread, void)

// Null in the versions that lack them.
#define MEMVIGIL_SOME_PYTHON_FUNCTIONS(X)                               \
  X(void, PyFunction_SetVectorcall, Object, Vectorcall)                 \
  X(Object, PyObject_Vectorcall, Object, const Object*, size_t, Object) \
  X(void, PyThreadState_EnterTracing, void*)                            \
  X(void, PyThreadState_LeaveTracing, void*)                            \
  X(void, PyUnstable_GC_VisitObjects, int (*)(Object, void*), void*)    \
  X(void, _PyEval_SignalReceived, void*)                                \
  X(Object, _PyObject_MakeTpCall, void*, Object, const Object*, ptrdiff_t, Object)

// clang-format off
#define MEMVIGIL_PYTHON_OBJECTS(X) \
  X(PyAsyncGen_Type) X(PyBaseObject_Type) X(PyByteArray_Type) X(PyCFunction_Type) X(PyCell_Type) \
  X(PyCode_Type) X(PyCoro_Type) X(PyDict_Type) X(PyFrame_Type) X(PyFrozenSet_Type) X(PyFunction_Type) \
  X(PyGen_Type) X(PyList_Type) X(PyMethodDescr_Type) X(PyModule_Type) X(PySet_Type) X(PyTuple_Type) \
  X(PyType_Type) X(PyBool_Type) X(PyFloat_Type) X(PyLong_Type) X(PyUnicode_Type) X(_Py_NoneStruct) \
  X(_PyRuntime) X(PyExc_ImportError)
// clang-format on

struct Api {
#define MEMVIGIL_FUNCTION(result, name, ...) result (*name)(__VA_ARGS__);
  MEMVIGIL_PYTHON_FUNCTIONS(MEMVIGIL_FUNCTION)
  MEMVIGIL_SOME_PYTHON_FUNCTIONS(MEMVIGIL_FUNCTION)
#undef MEMVIGIL_FUNCTION
#define MEMVIGIL_OBJECT(name) Object name;
  MEMVIGIL_PYTHON_OBJECTS(MEMVIGIL_OBJECT)
#undef MEMVIGIL_OBJECT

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
T field(const void* object, ptrdiff_t at) {
  T value;
  std::memcpy(&value, static_cast<const char*>(object) + at, sizeof value);
  return value;
}

template <typename T>
T& field_at(void* object, ptrdiff_t at) {
  return *reinterpret_cast<T*>(static_cast<char*>(object) + at);
}

// A field that lies past the object's head.
template <typename T = Object>
T member(Object object, size_t at) {
  return field<T>(object, static_cast<ptrdiff_t>(api.head + at));
}

inline Object type_of(Object object) { return field(object, api.head - 8); }
inline bool is_none(Object object) { return object == api._Py_NoneStruct; }

// A new reference, or null for null.
inline Object keep(Object object) {
  api.Py_IncRef(object);
  return object;
}
inline Object none() { return keep(api._Py_NoneStruct); }
inline Object or_none(Object kept) { return kept != nullptr ? kept : none(); }

struct Release {
  void operator()(Object object) const { api.Py_DecRef(object); }
};
// Not for a frame beneath which bytecode runs: Python ends a daemon thread by unwinding it with the job's
// C++ runtime, which cannot run our destructors.
using Owned = std::unique_ptr<void, Release>;

Object vectorcall(Object callable, const Object* arguments, size_t count, Object keywords = nullptr);

// Runs `work` while no other thread runs Python. It must run no Python code itself.
void with_threads_stopped(const std::function<void()>& work);

}  // namespace memvigil::python
