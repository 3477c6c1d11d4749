#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/threads.h"
#include "record/peer_directory.h"

namespace memvigil {

// A value in the peer directory of which readers only ask whether it has changed.
class PeerFlag {
 public:
  PeerFlag(PeerDirectory directory, std::string name)
      : directory_(std::move(directory)), name_(std::move(name)) {}

  // One read. False at the first call, and for a change of this object's own making.
  bool was_raised();
  bool raise();
  // For after a time without reading: a change that is old says nothing of now.
  void forget() { seen_.reset(); }

 private:
  PeerDirectory directory_;
  std::string name_;
  std::optional<std::string> seen_;
};

// How a stalled process, or `memvigil status`, asks the processes of a run what they are doing.
class StackExchange {
 public:
  explicit StackExchange(const std::string& run_directory) : directory_(run_directory) {}

  // Processes read this flag now and then, and nothing else until it is raised.
  PeerFlag& attention() { return attention_; }
  // Raised, in reply to that, by a process that is making progress.
  PeerFlag& working() { return working_; }

  // Requests have rising numbers; 0 is none. Returns nothing with errno set. Raise attention() afterwards.
  std::optional<int64_t> request_stacks() const;
  int64_t latest_request() const;

  static std::string name_for(const std::string& host, int pid);
  void answer(int64_t request, const ProcessView& view) const;
  // The names of those that have ever answered.
  std::vector<std::string> list_answers() const;
  // Those to this request or a later one. It removes any that are long out of date.
  std::vector<ProcessView> read_answers(const std::vector<std::string>& names, int64_t request) const;

  // Tells a process that a stalled one waits for it. Raise attention() afterwards.
  void blame(const std::string& name, const std::string& waiter) const;
  std::optional<std::string> take_blame(const std::string& name) const;

 private:
  PeerDirectory directory_;
  PeerFlag attention_{directory_, "attention"};
  PeerFlag working_{directory_, "working"};
};

}  // namespace memvigil
