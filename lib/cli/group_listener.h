#pragma once

#include <sys/types.h>

#include <csignal>

namespace memvigil {

// A signal does not say whether it was sent to the launcher or to its whole process group, which the job is
// in. So an idle process sits in the group, and what reaches it too was sent to all.
class GroupListener {
 public:
  // The process inherits the caller's signal mask, which must block the signals to be asked about.
  GroupListener();
  GroupListener(const GroupListener&) = delete;
  GroupListener& operator=(const GroupListener&) = delete;
  ~GroupListener();

  // Ask once for each signal that arrives. False when in doubt.
  bool got_too(const siginfo_t& signal) const;

 private:
  pid_t pid_ = 0;
  int socket_ = -1;
};

}  // namespace memvigil
