// memvigil for C++17 and later: a header-only wrapper over the C ABI, whose comments apply here too.
#ifndef MEMVIGIL_MEMVIGIL_HPP_
#define MEMVIGIL_MEMVIGIL_HPP_

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "memvigil/memvigil.h"

namespace memvigil {
inline namespace v1 {

using Snapshot = memvigil_snapshot_t;

// Unknown text is empty, and an unknown line 0.
struct Finding {
  std::string id;
  std::string kind;
  std::string leak_class;
  std::string domain;
  bool active = false;
  std::optional<std::int64_t> step;
  double seconds = 0;
  std::uint64_t bytes = 0;
  std::optional<double> bytes_per_step;
  std::optional<double> bytes_per_second;
  std::string file;
  std::int64_t line = 0;
  std::string function;
  std::string holder;
  std::string message;
  std::string json;
  std::string severity;
  std::string source;
  std::string library_package;
  std::string library_version;
  std::string library_function;

  Finding() = default;
  explicit Finding(const memvigil_finding_t& from)
      : id(text(from.id)),
        kind(text(from.kind)),
        leak_class(text(from.leak_class)),
        domain(text(from.domain)),
        active(from.active != 0),
        step(from.step < 0 ? std::nullopt : std::optional<std::int64_t>(from.step)),
        seconds(from.seconds),
        bytes(from.bytes),
        bytes_per_step(rate(from.bytes_per_step)),
        bytes_per_second(rate(from.bytes_per_second)),
        file(text(from.file)),
        line(from.line),
        function(text(from.function)),
        holder(text(from.holder)),
        message(text(from.message)),
        json(text(from.json)),
        severity(from.size > offsetof(memvigil_finding_t, severity) ? text(from.severity) : "alert") {
    // An older library hands over a shorter struct.
    if (from.size <= offsetof(memvigil_finding_t, library_function)) return;
    source = text(from.source);
    library_package = text(from.library_package);
    library_version = text(from.library_version);
    library_function = text(from.library_function);
  }

 private:
  static std::string text(const char* value) { return value == nullptr ? "" : value; }
  static std::optional<double> rate(double value) {
    return std::isnan(value) ? std::nullopt : std::optional<double>(value);
  }
};

inline void step() { memvigil_step(); }
inline void step(std::int64_t number) { memvigil_step_at(number); }
inline void plan(std::int64_t last_step, std::int64_t steps_per_epoch = 0) {
  memvigil_plan(last_step, steps_per_epoch);
}
inline void arm() { memvigil_arm(); }
inline void disarm() noexcept { memvigil_disarm(); }

// Names what the process is doing, for this object's lifetime.
class [[nodiscard]] Phase {
 public:
  explicit Phase(const std::string& name) { memvigil_phase_begin(name.c_str()); }
  Phase(const Phase&) = delete;
  Phase& operator=(const Phase&) = delete;
  ~Phase() { memvigil_phase_end(); }
};

// All zero if memvigil is passive.
inline Snapshot snapshot() {
  Snapshot taken{};
  taken.size = sizeof taken;
  memvigil_snapshot(&taken);
  return taken;
}

inline std::vector<Finding> findings() {
  struct Collected {
    std::vector<Finding> findings;
    std::exception_ptr failure;
  } collected;
  const auto collect = [](const memvigil_finding_t* finding, void* context) noexcept {
    auto& into = *static_cast<Collected*>(context);
    try {
      into.findings.emplace_back(*finding);
    } catch (...) {
      into.failure = std::current_exception();
    }
  };
  memvigil_findings(collect, &collected);
  if (collected.failure) std::rethrow_exception(collected.failure);
  return std::move(collected.findings);
}

// Returns whether alerts, callbacks and the run file were done in time.
inline bool flush(double seconds = 5) { return memvigil_flush(seconds) == 0; }

// Keeps a callback registered. Declare it after whatever the callback uses.
class [[nodiscard]] Subscription {
 public:
  using Callback = std::function<void(const Finding&)>;

  explicit Subscription(Callback callback)
      : callback_(std::make_unique<Callback>(std::move(callback))),
        handle_(memvigil_on_finding(call, callback_.get())) {}
  Subscription(Subscription&& other) noexcept
      : callback_(std::move(other.callback_)), handle_(std::exchange(other.handle_, 0)) {}
  Subscription& operator=(Subscription other) noexcept {
    std::swap(callback_, other.callback_);
    std::swap(handle_, other.handle_);
    return *this;
  }
  // Findings from the steps so far are delivered first.
  ~Subscription() {
    if (handle_ == 0) return;
    flush(1);
    memvigil_remove_callback(handle_);
  }

  explicit operator bool() const { return handle_ != 0; }

 private:
  static void call(const memvigil_finding_t* finding, void* callback) noexcept {
    try {
      (*static_cast<Callback*>(callback))(Finding(*finding));
    } catch (...) {
      return;  // there is no one to throw to on this thread
    }
  }

  std::unique_ptr<Callback> callback_;
  std::int64_t handle_;
};

// The callback runs on a thread of memvigil's, when a finding is raised and when it ends.
inline Subscription on_finding(Subscription::Callback callback) { return Subscription(std::move(callback)); }

}  // namespace v1
}  // namespace memvigil

#endif  // MEMVIGIL_MEMVIGIL_HPP_
