#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "record/peer_directory.h"

namespace memvigil {

// Lets the processes that have the same finding print one alert between them. Each run that uses the
// directory has a term of its own. Every call may block on the disk.
class AlertDeduplicator {
 public:
  // `subject` is the same in all of them. `started` is when this process's part in the run began, on its own
  // monotonic clock.
  AlertDeduplicator(PeerDirectory directory, const std::string& subject, std::optional<int> rank,
                    double started);

  // Says that this process has the finding.
  void join();

  // The ranks that have joined, if this process is the one to speak. When in doubt, it is.
  std::optional<std::set<int>> claim();

 private:
  void publish_mark() const;

  PeerDirectory directory_;
  std::string topic_;
  std::optional<int> rank_;
  double started_;
  int64_t term_ = 0;
  // In milliseconds on the directory's clock.
  std::optional<int64_t> joined_at_;
  int64_t run_began_at_ = 0;
};

}  // namespace memvigil
