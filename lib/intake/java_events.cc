#include "intake/java_events.h"

#include <dlfcn.h>
#include <sched.h>

#include <array>
#include <atomic>
#include <cstring>
#include <utility>

#include "runtime/process_state.h"
#include "stack/java_frames.h"
#include "track/sampler.h"

namespace memvigil {
namespace {

using jvm::call;
using jvm::Interface;
using jvm::Jni;
using jvm::Tool;

using CreateJvm = int (*)(Interface* machine, Interface* jni, void* arguments);
using UnsafeAllocate = int64_t (*)(Interface jni, jvm::Object unsafe, int64_t bytes);

constexpr const char* kUnsafeAllocate = "allocateMemory0";

constinit std::atomic<CreateJvm> create_jvm = nullptr;
constinit std::atomic<UnsafeAllocate> unsafe_allocate = nullptr;
constinit std::atomic<int64_t> most_java_heap = 0;

// HotSpot publishes the layout of its classes, and its constants, in tables for debuggers.
class HotSpotTables {
 public:
  explicit HotSpotTables(const void* inside) {
    Dl_info library{};
    if (dladdr(inside, &library) != 0) library_ = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  }

  std::optional<int64_t> field_offset(const char* type, const char* field) const {
    for (const char* row = exported<const char*>("gHotSpotVMStructs"); row != nullptr;
         row += exported<int64_t>("gHotSpotVMStructEntryArrayStride")) {
      const auto* row_type = cell<const char*>(row, "gHotSpotVMStructEntryTypeNameOffset");
      if (row_type == nullptr) break;
      if (std::strcmp(row_type, type) == 0 &&
          std::strcmp(cell<const char*>(row, "gHotSpotVMStructEntryFieldNameOffset"), field) == 0)
        return cell<int64_t>(row, "gHotSpotVMStructEntryOffsetOffset");
    }
    return std::nullopt;
  }

  std::optional<int32_t> constant(const char* name) const {
    for (const char* row = exported<const char*>("gHotSpotVMIntConstants"); row != nullptr;
         row += exported<int64_t>("gHotSpotVMIntConstantEntryArrayStride")) {
      const auto* row_name = cell<const char*>(row, "gHotSpotVMIntConstantEntryNameOffset");
      if (row_name == nullptr) break;
      if (std::strcmp(row_name, name) == 0)
        return cell<int32_t>(row, "gHotSpotVMIntConstantEntryValueOffset");
    }
    return std::nullopt;
  }

 private:
  template <typename T>
  T exported(const char* name) const {
    const void* address = library_ != nullptr ? dlsym(library_, name) : nullptr;
    if (address == nullptr) dlerror();
    return address != nullptr ? *static_cast<const T*>(address) : T();
  }

  template <typename T>
  T cell(const char* row, const char* offset) const {
    return *reinterpret_cast<const T*>(row + exported<int64_t>(offset));
  }

  void* library_ = nullptr;
};

// Whether the last call of JNI has thrown. The job never sees that.
bool has_thrown(Interface jni) {
  const bool has = call<uint8_t>(jni, Jni::ExceptionCheck) != 0;
  call<void>(jni, Jni::ExceptionClear);
  return has;
}

struct StaticCall {
  jvm::Object type = nullptr;
  jvm::Method method = nullptr;

  StaticCall(Interface jni, const char* class_name, const char* name, const char* signature)
      : type(call<jvm::Object>(jni, Jni::FindClass, class_name)) {
    if (!has_thrown(jni)) method = call<jvm::Method>(jni, Jni::GetStaticMethodID, type, name, signature);
    if (has_thrown(jni)) method = nullptr;
  }

  jvm::Object result(Interface jni) const {
    jvm::Object object = method != nullptr
                             ? call<jvm::Object>(jni, Jni::CallStaticObjectMethodA, type, method, nullptr)
                             : nullptr;
    return has_thrown(jni) ? nullptr : object;
  }
};

int64_t ask_most_heap(Interface jni) {
  const StaticCall getter(jni, "java/lang/Runtime", "getRuntime", "()Ljava/lang/Runtime;");
  jvm::Object runtime = getter.result(jni);
  if (runtime == nullptr) return 0;
  auto* method = call<jvm::Method>(jni, Jni::GetMethodID, getter.type, "maxMemory", "()J");
  const int64_t bytes =
      has_thrown(jni) ? 0 : call<int64_t>(jni, Jni::CallLongMethodA, runtime, method, nullptr);
  return has_thrown(jni) ? 0 : bytes;
}

// The address of HotSpot's own record of the calling thread, or 0.
int64_t ask_thread_address(Interface jni) {
  const StaticCall getter(jni, "java/lang/Thread", "currentThread", "()Ljava/lang/Thread;");
  jvm::Object thread = getter.result(jni);
  if (thread == nullptr) return 0;
  void* field = call<void*>(jni, Jni::GetFieldID, getter.type, "eetop", "J");
  return has_thrown(jni) ? 0 : call<int64_t>(jni, Jni::GetLongField, thread, field);
}

// Direct buffers and foreign memory come from here.
int64_t allocate_with_java_frames(Interface jni, jvm::Object unsafe, int64_t bytes) {
  constexpr size_t kLargestHeader = 256;
  std::optional<JavaFramesAhead> frames;
  if (static_cast<size_t>(bytes) + kLargestHeader >= bytes_until_sample) guarded([&] { frames.emplace(); });
  while (unsafe_allocate == nullptr) sched_yield();  // an agent's thread may come while it is being bound
  return unsafe_allocate.load(std::memory_order_relaxed)(jni, unsafe, bytes);
}

void on_native_bind(Interface tool, Interface, jvm::Object, jvm::Method method, void* address,
                    void** chosen) {
  char* name = nullptr;
  char* signature = nullptr;
  if (call(tool, Tool::GetMethodName, method, &name, &signature, nullptr) != 0) return;
  if (address != reinterpret_cast<void*>(allocate_with_java_frames) &&
      std::strcmp(name, kUnsafeAllocate) == 0 && std::strcmp(signature, "(J)J") == 0) {
    unsafe_allocate = reinterpret_cast<UnsafeAllocate>(address);
    *chosen = reinterpret_cast<void*>(allocate_with_java_frames);
  }
  call(tool, Tool::Deallocate, name);
  call(tool, Tool::Deallocate, signature);
}

void on_jvm_death(Interface, Interface) { stop_reading_java(); }

// The JVM tells of a binding only if it changes, so the wrapper is bound first, and then Unsafe's own again.
void bind_unsafe_again(Interface jni, jvm::Object caller) {
  static constinit bool has_caller = false;
  if (!std::exchange(has_caller, true)) {
    const StaticCall again(jni, "Memvigil", "run", "()V");
    return call<void>(jni, Jni::CallStaticVoidMethodA, caller, again.method, nullptr);
  }
  const StaticCall binder(jni, "jdk/internal/misc/Unsafe", "registerNatives", "()V");
  const jvm::NativeMethod wrapper{kUnsafeAllocate, "(J)J",
                                  reinterpret_cast<void*>(allocate_with_java_frames)};
  if (binder.method != nullptr && call(jni, Jni::RegisterNatives, binder.type, &wrapper, 1) == 0)
    call<void>(jni, Jni::CallStaticVoidMethodA, binder.type, binder.method, nullptr);
}

// Unsafe's functions were bound while the JVM started, so they are bound again with a listener. HotSpot
// prints warnings unless the caller is a class of the boot loader's.
void wrap_unsafe(Interface tool, Interface jni) {
  // final class Memvigil { static native void run(); }
  constexpr char kClassFile[] =
      "\xca\xfe\xba\xbe\0\0\0\x34\0\7"
      "\1\0\10Memvigil\7\0\1\1\0\20java/lang/Object\7\0\3\1\0\3run\1\0\3()V"
      "\0\x30\0\2\0\4\0\0\0\0"
      "\0\1\1\10\0\5\0\6\0\0\0\0";
  auto* type =
      call<jvm::Object>(jni, Jni::DefineClass, "Memvigil", nullptr, kClassFile, int{sizeof kClassFile - 1});
  const jvm::NativeMethod run{"run", "()V", reinterpret_cast<void*>(bind_unsafe_again)};
  if (has_thrown(jni) || call(jni, Jni::RegisterNatives, type, &run, 1) != 0)
    return static_cast<void>(has_thrown(jni));
  const StaticCall caller(jni, "Memvigil", run.name, run.signature);
  if (caller.method == nullptr ||
      call(tool, Tool::SetEventNotificationMode, 1, jvm::kNativeMethodBind, nullptr) != 0)
    return;
  call<void>(jni, Jni::CallStaticVoidMethodA, caller.type, caller.method, nullptr);
  has_thrown(jni);
  call(tool, Tool::SetEventNotificationMode, 0, jvm::kNativeMethodBind, nullptr);
}

void enter_jvm(Interface machine, Interface jni) {
  const auto* inside = reinterpret_cast<const void*>(create_jvm.load());
  const HotSpotTables tables(inside);
  const auto state_offset = tables.field_offset("JavaThread", "_thread_state");
  const auto in_native = tables.constant("_thread_in_native");
  const int64_t thread = state_offset && in_native ? ask_thread_address(jni) : 0;
  Interface tool = nullptr;
  std::array<void*, jvm::kNativeMethodBind - jvm::kFirstEvent + 1> callbacks{};
  callbacks[jvm::kVmDeath - jvm::kFirstEvent] = reinterpret_cast<void*>(on_jvm_death);
  callbacks.back() = reinterpret_cast<void*>(on_native_bind);
  if (thread == 0 || call(machine, jvm::Vm::GetEnv, &tool, jvm::kToolVersion) != 0 ||
      call(tool, Tool::AddCapabilities, jvm::kCapabilities) != 0 ||
      call(tool, Tool::SetEventCallbacks, callbacks.data(), static_cast<int>(sizeof callbacks)) != 0 ||
      call(tool, Tool::SetEventNotificationMode, 1, jvm::kVmDeath, nullptr) != 0) {
    return;
  }
  start_reading_java({machine, tool, segment_around(reinterpret_cast<uintptr_t>(inside)),
                      thread + *state_offset - reinterpret_cast<int64_t>(jni), *in_native});
  wrap_unsafe(tool, jni);
}

int create_and_enter_jvm(Interface* machine, Interface* jni, void* arguments) {
  const int status = create_jvm.load()(machine, jni, arguments);
  if (status != 0 || call(*jni, Jni::PushLocalFrame, 16) != 0) return status;
  guarded([&] {
    most_java_heap = ask_most_heap(*jni);
    enter_jvm(*machine, *jni);
  });
  call<jvm::Object>(*jni, Jni::PopLocalFrame, nullptr);
  return status;
}

}  // namespace

void* watch_jvm_made_by(void* create) noexcept {
  bool is_wanted = false;
  guarded([&] { is_wanted = settings().java_lines; });
  CreateJvm known = nullptr;
  const bool is_only_one = create_jvm.compare_exchange_strong(known, reinterpret_cast<CreateJvm>(create)) ||
                           known == reinterpret_cast<CreateJvm>(create);
  return is_wanted && is_only_one ? reinterpret_cast<void*>(create_and_enter_jvm) : create;
}

std::optional<int64_t> java_heap_limit() {
  return most_java_heap > 0 ? std::optional(most_java_heap.load()) : std::nullopt;
}

}  // namespace memvigil
