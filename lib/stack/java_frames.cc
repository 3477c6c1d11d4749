#include "stack/java_frames.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <mutex>

#include "base/clock.h"
#include "base/fork_reset.h"
#include "base/sync.h"
#include "base/text.h"

namespace memvigil {
namespace {

using jvm::call;
using jvm::Tool;

constinit std::atomic<const Jvm*> process_jvm = nullptr;
constinit std::atomic<int> java_readers = 0;
constinit Mutex java_places_mutex;
__thread const PythonTrace* java_frames_ahead __attribute__((tls_model("initial-exec"))) = nullptr;

[[gnu::init_priority(ForkReset::kPriority)]] const ForkReset java_reset([] { process_jvm = nullptr; });

template <typename... Rest>
std::string ask_for_text(const Jvm& jvm, Tool question, void* subject, Rest... rest) {
  char* text = nullptr;
  if (call(jvm.tool, question, subject, &text, rest...) != 0) return {};
  std::string copy = text;
  call(jvm.tool, Tool::Deallocate, text);
  return copy;
}

int line_at(const Jvm& jvm, const jvm::StackFrame& frame) {
  int32_t count = 0;
  jvm::LineNumber* table = nullptr;
  if (frame.location < 0 || call(jvm.tool, Tool::GetLineNumberTable, frame.method, &count, &table) != 0)
    return 0;
  jvm::LineNumber best{-1, 0};
  for (const jvm::LineNumber& entry : std::span(table, count)) {
    if (entry.start <= frame.location && entry.start > best.start) best = entry;
  }
  call(jvm.tool, Tool::Deallocate, table);
  return best.line;
}

PythonPlace name_java_frame(const Jvm& jvm, jvm::Interface jni, const jvm::StackFrame& frame) {
  jvm::Object type = nullptr;
  if (call(jvm.tool, Tool::GetMethodDeclaringClass, frame.method, &type) != 0) return {.is_java = true};
  // As "Lcom/acme/Trainer$Batch;". A lambda's class has an address after a dot.
  const std::string signature = ask_for_text(jvm, Tool::GetClassSignature, type, nullptr);
  const std::string source = ask_for_text(jvm, Tool::GetSourceFileName, type);
  call<void>(jni, jvm::Jni::DeleteLocalRef, type);
  const std::string path = signature.substr(signature.empty() ? 0 : 1, signature.find_first_of(".;") - 1);
  const std::string_view name = base_name(path);
  return {cat(path.substr(0, path.size() - name.size()), source.empty() ? cat(name, ".class") : source),
          cat(name, '.', ask_for_text(jvm, Tool::GetMethodName, frame.method, nullptr, nullptr)),
          line_at(jvm, frame), true};
}

std::shared_ptr<const PythonPlace> java_place(const Jvm& jvm, jvm::Interface jni,
                                              const jvm::StackFrame& frame) {
  constexpr size_t kMostPlaces = 2048;
  static auto& places = *new std::map<std::pair<jvm::Method, int64_t>, std::shared_ptr<const PythonPlace>>;
  const std::pair key(frame.method, frame.location);
  {
    const std::lock_guard lock(java_places_mutex);
    if (const auto known = places.find(key); known != places.end()) return known->second;
  }
  auto place = std::make_shared<const PythonPlace>(name_java_frame(jvm, jni, frame));
  const std::lock_guard lock(java_places_mutex);
  if (places.size() == kMostPlaces) places.clear();
  return places[key] = std::move(place);
}

PythonTrace ask_jvm(const Jvm& jvm) {
  jvm::Interface jni = nullptr;
  if (call(jvm.machine, jvm::Vm::GetEnv, &jni, jvm::kJniVersion) != 0) return {};
  // A critical call of foreign code leaves the thread in Java.
  const char* state = reinterpret_cast<const char*>(jni) + jvm.state_from_jni;
  if (*reinterpret_cast<const volatile int32_t*>(state) != jvm.state_in_native) return {};
  std::array<jvm::StackFrame, 64> frames;
  int32_t depth = 0;
  if (call(jvm.tool, Tool::GetStackTrace, nullptr, 0, static_cast<int>(frames.size()), frames.data(),
           &depth) != 0)
    return {};
  PythonTrace trace;
  for (const jvm::StackFrame& frame : std::span(frames.data(), depth))
    trace.push_back({java_place(jvm, jni, frame)});
  return trace;
}

class JavaReading {
 public:
  JavaReading() { ++java_readers; }
  JavaReading(const JavaReading&) = delete;
  JavaReading& operator=(const JavaReading&) = delete;
  ~JavaReading() { --java_readers; }

  static PythonTrace read() {
    const JavaReading reading;
    const Jvm* jvm = process_jvm;
    return jvm != nullptr ? ask_jvm(*jvm) : PythonTrace();
  }
};

}  // namespace

void start_reading_java(const Jvm& jvm) { process_jvm = new Jvm(jvm); }

void stop_reading_java() {
  process_jvm = nullptr;
  for (const double deadline = monotonic_seconds() + 1; java_readers > 0 && monotonic_seconds() < deadline;)
    usleep(100);
}

PythonTrace read_java_frames(std::span<const uintptr_t> native) {
  const Jvm* jvm = process_jvm.load(std::memory_order_acquire);
  if (jvm == nullptr) return {};
  if (java_frames_ahead != nullptr) return *java_frames_ahead;
  // The JVM's compilers count as native too, and hold its locks.
  const bool is_in_jvm =
      std::ranges::any_of(native, [&](uintptr_t address) { return jvm->code.holds(address); });
  return is_in_jvm || interrupts_glibc(native, system_code()) ? PythonTrace() : JavaReading::read();
}

JavaFramesAhead::JavaFramesAhead() : frames_(JavaReading::read()) { java_frames_ahead = &frames_; }
JavaFramesAhead::~JavaFramesAhead() { java_frames_ahead = nullptr; }

}  // namespace memvigil
