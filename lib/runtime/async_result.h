#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <utility>

#include "runtime/work_queue.h"

namespace memvigil {

// Work for a queue whose result is picked up later, so that no one waits for it. One is out at a time.
template <typename Result>
class AsyncResult {
 public:
  bool is_pending() const { return stage_ != Stage::kIdle; }

  template <typename Work>
  bool send(WorkQueue& queue, Work work) {
    if (is_pending()) return false;
    stage_ = Stage::kPending;
    const bool posted = queue.post([this, work = std::move(work)] {
      result_ = work();
      stage_ = Stage::kReady;
    });
    if (!posted) stage_ = Stage::kIdle;
    return posted;
  }

  std::optional<Result> collect() {
    if (stage_ != Stage::kReady) return std::nullopt;
    std::optional<Result> result = std::exchange(result_, {});
    stage_ = Stage::kIdle;
    return result;
  }

 private:
  enum class Stage : uint8_t { kIdle, kPending, kReady };

  std::atomic<Stage> stage_ = Stage::kIdle;
  Result result_;
};

}  // namespace memvigil
