#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/sync.h"
#include "model/finding.h"
#include "model/holder.h"

namespace memvigil {

// What the watch thread and the holder search tell each other. The search runs within a step, so it must not
// wait for the watcher. This lock is held only to move a pointer.
class HolderBoard {
 public:
  struct HeldLeak {
    std::string id;
    Domain domain;
    uint64_t bytes = 0;
    double bytes_per_step = 0;  // 0 if unknown
    double bytes_per_second = 0;
    bool has_holder = false;
    bool in_cache = false;
    bool in_compiler = false;  // its stack passes through one, or says nothing
    bool periodic = false;     // it grows in one phase alone
    PythonOwner owner;
    bool awaits_owner = false;  // the search for pointers may yet find one
  };

  struct Notice {
    uint64_t revision = 0;  // the store's
    bool is_forked_worker = false;
    std::vector<HeldLeak> leaks;
  };

  struct Answer {
    std::string id;
    Holder holder;
  };

  void publish(Notice notice);
  std::shared_ptr<const Notice> notice();

  // The bytes that this process's search may take.
  void set_room(int64_t bytes) { room_ = bytes; }
  int64_t room() const { return room_; }

  void post(Answer answer);
  std::vector<Answer> take_answers();

 private:
  Mutex mutex_;
  std::shared_ptr<const Notice> notice_ = std::make_shared<Notice>();
  std::vector<Answer> answers_;
  std::atomic<int64_t> room_ = 0;
};

}  // namespace memvigil
