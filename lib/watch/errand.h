#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <utility>

#include "watch/lane.h"

namespace memvigil {

// Work for a lane whose result is picked up later, so that no one waits for it. One is out at a time.
template <typename Result>
class Errand {
 public:
  bool is_out() const { return stage_ != Stage::kHome; }

  template <typename Work>
  bool send(Lane& lane, Work work) {
    if (is_out()) return false;
    stage_ = Stage::kAway;
    const bool posted = lane.post([this, work = std::move(work)] {
      result_ = work();
      stage_ = Stage::kBack;
    });
    if (!posted) stage_ = Stage::kHome;
    return posted;
  }

  std::optional<Result> collect() {
    if (stage_ != Stage::kBack) return std::nullopt;
    std::optional<Result> result = std::exchange(result_, {});
    stage_ = Stage::kHome;
    return result;
  }

 private:
  enum class Stage : uint8_t { kHome, kAway, kBack };

  std::atomic<Stage> stage_ = Stage::kHome;
  Result result_;
};

}  // namespace memvigil
