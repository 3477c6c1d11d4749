#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace memvigil {

// The one way in which the processes of a run talk: small files at `.peers/TOPIC/KEY` in the run directory,
// each replaced whole. It needs no locks and no common clock. Every call may block on the disk, and none
// makes the run directory itself.
class PeerDirectory {
 public:
  struct Election {
    bool won = false;
    int64_t term = 0;
    std::string holder;
  };

  explicit PeerDirectory(std::string run_directory) : run_directory_(std::move(run_directory)) {}

  // Returns false with errno set.
  bool publish(const std::string& topic, const std::string& key, const std::string& value) const;
  void retract(const std::string& topic, const std::string& key) const;

  std::optional<std::string> read(const std::string& topic, const std::string& key) const;
  std::vector<std::string> keys(const std::string& topic) const;
  // The values, by key, of those of `keys` that have one.
  std::map<std::string, std::string> collect(const std::string& topic,
                                             const std::vector<std::string>& keys) const;

  // Exactly one candidate wins each term. This finds the first term whose holder still counts, or else wins
  // a new one. Where nothing can be written everyone wins, so that all speak rather than none.
  Election elect(const std::string& topic, const std::string& candidate,
                 const std::function<bool(const std::string& holder)>& still_counts,
                 int64_t first_term = 0) const;

  // The time on the file system's clock, the only one that all hosts share. Nothing, with errno set, where
  // nothing can be written.
  std::optional<int64_t> milliseconds_now() const;

 private:
  std::string path_of(const std::string& topic, const std::string& key) const;
  bool make_topic(const std::string& topic) const;

  std::string run_directory_;
};

}  // namespace memvigil
