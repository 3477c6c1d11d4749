#pragma once

#include <cstddef>
#include <cstdint>

// The little of JNI and JVMTI that memvigil needs, so that it builds without a JDK. Each interface is a
// pointer to a table of functions. test/device/jvm/signatures.cc holds all of it against the real headers.
namespace memvigil::jvm {

using Interface = void* const* const*;
using Object = void*;
using Method = void*;

enum class Vm : size_t { GetEnv = 6 };

enum class Jni : size_t {
  DefineClass = 5,
  FindClass = 6,
  ExceptionClear = 17,
  PushLocalFrame = 19,
  PopLocalFrame = 20,
  DeleteLocalRef = 23,
  GetMethodID = 33,
  CallLongMethodA = 54,
  GetFieldID = 94,
  GetLongField = 101,
  GetStaticMethodID = 113,
  CallStaticObjectMethodA = 116,
  CallStaticVoidMethodA = 143,
  RegisterNatives = 215,
  ExceptionCheck = 228,
};

enum class Tool : size_t {
  SetEventNotificationMode = 1,
  Deallocate = 46,
  GetClassSignature = 47,
  GetSourceFileName = 49,
  GetMethodName = 63,
  GetMethodDeclaringClass = 64,
  GetLineNumberTable = 69,
  GetStackTrace = 103,
  SetEventCallbacks = 121,
  AddCapabilities = 141,
};

template <typename Result = int, typename Index, typename... Arguments>
Result call(Interface interface, Index index, Arguments... arguments) {
  using Function = Result (*)(Interface, Arguments...);
  return reinterpret_cast<Function>((*interface)[static_cast<size_t>(index)])(interface, arguments...);
}

inline constexpr int kJniVersion = 0x00010006;
inline constexpr int kToolVersion = 0x30010000;
inline constexpr int kFirstEvent = 50;
inline constexpr int kVmDeath = 51;
inline constexpr int kNativeMethodBind = 67;
// Source file names, line numbers, and events for native methods.
inline constexpr uint32_t kCapabilities[4] = {1U << 11 | 1U << 12 | 1U << 30};

struct NativeMethod {
  const char* name;
  const char* signature;
  void* function;
};

struct StackFrame {
  Method method;
  int64_t location;  // -1 in a native method
};

struct LineNumber {
  int64_t start;
  int32_t line;
};

}  // namespace memvigil::jvm
