// The watcher as the job's threads see it.
#include "intake/listener.h"

#include <unistd.h>

#include "agent/watcher.h"
#include "base/text.h"
#include "base/units.h"
#include "intake/watch_request.h"
#include "monitors/peak/forward_look.h"
#include "runtime/scoped_signal_block.h"

namespace memvigil {
namespace {

// The job may be about to abort, so a watcher that stays busy must not cost it the news.
void warn_of_unreported(Domain domain, uint64_t bytes) {
  warn_now(cat("a request for ", format_bytes(static_cast<double>(bytes)), " of ", domain.name(),
               " memory does not fit, and memvigil was too busy to say more [pid ", getpid(), ']'));
}

void report_at_once(Watcher& watcher, RefusalScene scene) {
  watcher.catch_up(false);  // the verdict needs every step judged
  if (watcher.devices().report(std::move(scene))) watcher.write_through(2);
}

// Without them, the exiting thread would write the run file itself, and could hang there.
void resume_threads_for_exit() {
  Watcher* watcher = Watcher::if_made();
  if (watcher != nullptr && watcher->threads().is_paused())
    guarded([] { request_threads_from_allocator(Threads::kOne, StackSample(false)); });
}

class WatcherListener final : public IntakeListener {
 public:
  bool is_watching() override { return Watcher::if_made() != nullptr; }
  bool lacks_threads(Threads least) override {
    return !is_watching() || Watcher::instance().threads().lacks(least);
  }
  void start_threads(Threads least) override { Watcher::instance().threads().start(least); }
  bool pause_threads() override { return is_watching() && Watcher::instance().threads().pause(); }

  void on_burst(double seconds) override { Watcher::instance().record_burst(seconds); }

  void on_forward_pass() override { ask_for_forward_look(); }

  void on_host_refusal(const HostRefusal& refusal, const StackSample& stack) override {
    const bool is_told = Watcher::instance().run_locked([&](Watcher& watcher) {
      PythonTraceReader reader;
      if (watcher.requests().report(refusal, stack.key(), stack.keep(reader))) watcher.write_through(2);
    });
    if (!is_told) warn_of_unreported(refusal.domain, refusal.bytes);
  }

  Retry on_device_refusal(const DeviceRefusal& refusal, const StackSample& stack) override {
    Retry retry = refusal.retry;
    const bool is_told = Watcher::instance().run_locked([&](Watcher& watcher) {
      DeviceMonitor& devices = watcher.devices();
      RefusalScene scene(refusal, stack);
      if (devices.is_for_workspace(scene)) retry = scene.refusal.retry = Retry::kByCaller;
      if (retry != Retry::kNone) return devices.defer(std::move(scene));
      devices.drop_superseded(refusal);
      report_at_once(watcher, std::move(scene));
    });
    if (!is_told && retry == Retry::kNone) warn_of_unreported(refusal.device, refusal.bytes);
    return retry;
  }

  void on_retry_over(uint64_t ticket, bool succeeded) override {
    std::optional<RefusalScene> scene = Watcher::instance().devices().take_deferred(ticket);
    if (!scene || succeeded) return;
    if (!Watcher::instance().run_locked([&](Watcher& watcher) { report_at_once(watcher, *scene); }))
      warn_of_unreported(scene->refusal.device, scene->refusal.bytes);
  }

  void on_new_device(Domain device, const DeviceFacts& facts) override {
    Watcher::instance().devices().introduce(device, facts);
  }
  void on_device_question(void (*ask)(Domain), Domain device) override {
    Watcher::instance().devices().ask_driver(ask, device);
  }
  int64_t device_capacity(Domain device) override { return Watcher::instance().devices().capacity(device); }

  int on_exit(int code) noexcept override {
    resume_threads_for_exit();
    if (is_watching() && !guarded([&] { code = Watcher::instance().finish(code); }) && is_passive())
      on_abrupt_exit(code);
    return code;
  }

  void on_abrupt_exit(int code) noexcept override {
    Watcher* watcher = Watcher::if_made();
    if (watcher == nullptr) return;
    resume_threads_for_exit();
    const ScopedSignalBlock signals_blocked;
    try {
      watcher->finish_abruptly(code);
    } catch (const std::exception&) {
      return;  // the job's exit comes first
    }
  }
};

constinit WatcherListener watcher_listener;

}  // namespace

IntakeListener& intake_listener() { return watcher_listener; }

}  // namespace memvigil
