#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "explain/failure.h"

namespace memvigil {

// Compares what the ranks' NCCL watchdogs say they were waiting for.
class WatchdogLines {
 public:
  static constexpr std::string_view kPhrase = "WorkNCCL(SeqNum=";

  void take(std::string_view line, std::optional<int> rank);
  void describe(Failure& failure) const;

 private:
  struct Work {
    int64_t number = 0;
    std::string operation;
    int64_t elements = 0;

    auto operator<=>(const Work&) const = default;
  };

  std::map<Work, std::set<int>> ranks_by_work_;
  std::set<int> ranks_;
  int64_t timeout_milliseconds_ = 0;
};

}  // namespace memvigil
