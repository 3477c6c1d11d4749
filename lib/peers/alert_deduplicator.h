#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

namespace memvigil {

// Lets the processes that have the same finding print one alert between them. They meet in a folder of
// the run directory, and need no lock. Every call may block on the disk.
class AlertDeduplicator {
 public:
  // `topic` is the same in all of them. Files from before `since` (seconds since 1970) are an earlier run's.
  AlertDeduplicator(const std::string& run_directory, const std::string& topic, std::optional<int> rank,
                    double since);

  void answer();

  // The ranks that have answered, if this process is the one to speak. When in doubt, it is.
  std::optional<std::set<int>> claim();

 private:
  bool was_written_since(const std::string& name, double time) const;

  std::string run_directory_;
  std::string folder_;
  std::optional<int> rank_;
  double since_;
  int64_t round_ = 0;
};

}  // namespace memvigil
