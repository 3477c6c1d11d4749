#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/threads.h"

namespace memvigil {

// Where the processes of a run ask each other what they are doing: `.live` in the run directory. It needs
// no locks and no common clock. Files are replaced whole, and readers only ask whether one has changed.
//
//   bell     every process reads it now and then, and reads nothing else until it changes
//   working  changed, on the bell, by a process that is making progress
//   roll     a count; when it rises, every process writes its threads to HOST-PID.json
//   HOST-PID.blame  tells a process that a stalled one waits for it
class LiveFolder {
 public:
  explicit LiveFolder(const std::string& run_directory);

  // Each is false at the first call, and for a change of this object's own making.
  bool bell_has_rung() { return has_changed(bell_); }
  bool someone_has_worked() { return has_changed(working_); }
  bool ring() { return change(bell_); }
  bool say_working() { return change(working_); }
  // For after a time without reading: a change that is old says nothing of now.
  void forget_who_worked() { working_.seen.reset(); }

  int64_t read_roll() const;
  // Returns the new count, or nothing with errno set. Ring afterwards.
  std::optional<int64_t> call_roll();

  void answer(const ProcessView& view) const;
  static std::string name_for(const std::string& host, int pid);
  // The names of those that have ever answered.
  std::vector<std::string> list_answers() const;
  std::optional<ProcessView> read_answer(const std::string& name) const;
  // Those to this roll call or a later one. It removes any that are long out of date.
  std::vector<ProcessView> read_answers(const std::vector<std::string>& names, int64_t roll) const;

  void blame(const std::string& name, const std::string& waiter) const;
  std::optional<std::string> take_blame(const std::string& name) const;

 private:
  struct Flag {
    const char* name;
    std::optional<std::string> seen;
  };

  bool has_changed(Flag& flag);
  bool change(Flag& flag);
  bool write(const std::string& name, const std::string& text) const;
  std::string path_of(const std::string& name) const { return folder_ + '/' + name; }

  std::string folder_;
  Flag bell_{"bell"};
  Flag working_{"working"};
};

}  // namespace memvigil
