#pragma once

#include <string>
#include <vector>

#include "record/peer_directory.h"

namespace memvigil {

// Which places of --ignore and --mine have matched, in any process of a run. Every call may block on the
// disk.
class PlaceMatches {
 public:
  // The launches of one job on several hosts may have different run ids.
  PlaceMatches(std::string run_directory, const std::string& run_id, const std::string& job);

  void add(const std::string& place) const;
  // A warning for each of the places that no process has added.
  std::vector<std::string> warnings(const std::vector<std::string>& places) const;

  // A launcher outlives all the processes, so where there is one it is the one to warn.
  void leave_to_launcher() const;
  bool is_left_to_launcher() const;

 private:
  bool has(const std::string& place) const;

  PeerDirectory directory_;
  std::vector<std::string> scopes_;
};

}  // namespace memvigil
