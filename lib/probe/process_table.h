#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "model/threads.h"

namespace memvigil {

// Who started whom on this machine. Each process is read once, however often the table is asked.
class ProcessTable {
 public:
  // By pid. A process that has ended may linger, and an orphan keeps its first parent.
  const std::map<int, int>& parents();
  // Those of this process, as they are now.
  std::vector<Descendant> find_descendants();

 private:
  bool is_current();

  std::map<int, int> parents_;
  int64_t last_pid_ = 0;
  bool last_pid_was_new_ = true;
};

}  // namespace memvigil
