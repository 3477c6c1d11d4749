#include "output/callbacks.h"

#include <pthread.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <mutex>

#include "base/reentry.h"
#include "record/json.h"

// ThreadSanitizer cannot see memvigil's locks. It is told that a callback comes after its adding, and before
// the end of its removal or of a flush.
extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_release(void* address);
extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_acquire(void* address);

namespace memvigil {
namespace {

// Handles stay unique across a fork, so that a child cannot remove the wrong callback.
constinit std::atomic<int64_t> last_callback_handle = 0;

void tell_tsan(void (*mark)(void*), void* address) {
  if (mark != nullptr) mark(address);
}

const char* text_or_null(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

}  // namespace

void hand_finding_to(memvigil_finding_fn function, void* context, const Finding& finding,
                     const Identity& identity) {
  const std::string json = json_text(public_json(finding, identity));
  const std::string domain = finding.domain.name();
  const Frame blame = finding.blame.value_or(Frame());
  const bool in_bytes = !finding.domain.counts_items();
  const Frame* call = library_of(finding.stack);
  const Frame library = call != nullptr ? *call : Frame();
  const memvigil_finding_t flat{
      .size = sizeof(memvigil_finding_t),
      .id = finding.id.c_str(),
      .kind = name_of(finding.kind).data(),
      .leak_class = finding.leak_class ? name_of(*finding.leak_class).data() : nullptr,
      .domain = domain.c_str(),
      .active = finding.active ? 1 : 0,
      .step = finding.step.value_or(-1),
      .seconds = finding.seconds,
      .bytes = in_bytes ? finding.bytes : 0,
      .bytes_per_step = in_bytes ? finding.bytes_per_step.value_or(NAN) : NAN,
      .bytes_per_second = in_bytes ? finding.bytes_per_second.value_or(NAN) : NAN,
      .file = text_or_null(blame.file),
      .line = blame.line,
      .function = text_or_null(blame.function),
      .holder = text_or_null(finding.holder),
      .message = finding.message.c_str(),
      .json = json.c_str(),
      .severity = name_of(finding.severity).data(),
      .source = text_or_null(blame.source),
      .library_package = text_or_null(library.package),
      .library_version = text_or_null(library.version),
      .library_function = text_or_null(library.function)};
  const OutsideMemvigil outside;
  function(&flat, context);
}

int64_t Callbacks::add(memvigil_finding_fn function, void* context) {
  if (!queue_.start()) return 0;
  const std::lock_guard lock(mutex_);
  tell_tsan(__tsan_release, &callbacks_);
  const int64_t handle = ++last_callback_handle;
  Callback& callback = callbacks_[handle] = {function, context};
  pthread_sigmask(SIG_BLOCK, nullptr, &callback.blocked_signals);
  return handle;
}

void Callbacks::remove(int64_t handle) {
  {
    const std::lock_guard lock(mutex_);
    if (callbacks_.erase(handle) == 0) return;
  }
  if (!queue_.is_calling_thread())
    call_returned_.wait_until([&] { return running_handle_ != handle; }, INFINITY);
  tell_tsan(__tsan_acquire, &call_returned_);
}

bool Callbacks::flush(double seconds) {
  const bool is_done = queue_.is_calling_thread() || queue_.flush(seconds);
  tell_tsan(__tsan_acquire, &call_returned_);
  return is_done;
}

void Callbacks::send(const Alert& alert) {
  if (alert.type == Alert::Type::kHolderFound) return;
  const std::lock_guard lock(mutex_);
  for (const auto& entry : callbacks_) {
    queue_.post([this, handle = entry.first, finding = alert.finding, identity = identity_] {
      call(handle, finding, identity);
    });
  }
}

void Callbacks::call(int64_t handle, const Finding& finding, const Identity& identity) {
  Callback callback{};
  {
    const std::lock_guard lock(mutex_);
    const auto found = callbacks_.find(handle);
    if (found == callbacks_.end()) return;
    callback = found->second;
    running_handle_ = handle;
    running_since_ = monotonic_seconds();
  }
  // A process that the callback starts inherits the mask.
  sigset_t all;
  pthread_sigmask(SIG_SETMASK, &callback.blocked_signals, &all);
  tell_tsan(__tsan_acquire, &callbacks_);
  hand_finding_to(callback.function, callback.context, finding, identity);
  tell_tsan(__tsan_release, &call_returned_);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
  running_handle_ = 0;
  running_since_ = 0;
  call_returned_.notify();
}

bool Callbacks::newly_hangs(double seconds) {
  double since = running_since_;
  return since != 0 && monotonic_seconds() - since > seconds &&
         running_since_.compare_exchange_strong(since, 0);
}

}  // namespace memvigil
