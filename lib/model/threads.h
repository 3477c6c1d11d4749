#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/collectives.h"
#include "model/process_role.h"
#include "model/site.h"

namespace memvigil {

// What a thread is doing. The kernel tells the first part, and the thread's stack the rest.
enum class Wait : uint8_t {
  kUnknown,
  kRunning,
  kLock,
  kSignal,  // on a queue, an event or a condition: it waits to be told
  kSleep,
  kPipe,
  kSocket,
  kPoll,
  kJoin,  // for a thread or a process to end
  kDisk,
  kStopped,
  kInput,
  kServing,
  kLoader,
  kCollective,
  kRendezvous,
  kDeviceSync,
};
inline constexpr std::array<std::string_view, 17> kWaitNames{
    "unknown", "running", "lock",  "signal",  "sleep",  "pipe",       "socket",     "poll",       "join",
    "disk",    "stopped", "input", "serving", "loader", "collective", "rendezvous", "device_sync"};

constexpr std::string_view name_of(Wait wait) { return kWaitNames[static_cast<size_t>(wait)]; }
constexpr bool is_for_ranks(Wait wait) { return wait == Wait::kCollective || wait == Wait::kRendezvous; }
// Such a wait may burn a whole core, and get nowhere.
constexpr bool may_spin(Wait wait) { return is_for_ranks(wait) || wait == Wait::kDeviceSync; }
// gVisor does not say what a thread waits for.
constexpr bool may_be_signal(Wait wait) { return wait == Wait::kSignal || wait == Wait::kUnknown; }

// In a process that runs the user's functions for another.
enum class Task : uint8_t {
  kNone,
  kPolling,  // asleep in an endless loop, which may be its way of idling
  kInside,
};
inline constexpr std::array<std::string_view, 3> kTaskNames{"none", "polling", "inside"};

struct ThreadView {
  int tid = 0;
  std::string name;
  Wait wait = Wait::kUnknown;
  int lock_holder = 0;  // the thread that holds the mutex it waits for, where that is known
  Stack stack;
  Task task = Task::kNone;
  double still_seconds = 0;  // of a task: since it was first seen to be at that point
  std::string handling;      // the class of the exception whose `except` or `finally` it is in
};

// A process below this one, as the kernel shows it.
struct Descendant {
  int pid = 0;
  int ppid = 0;
  std::string name;
  char state = '?';
  int wait_status = 0;  // of one that has died and is not yet reaped
};

// The threads of one process at one moment.
struct ProcessView {
  std::string host;
  int pid = 0;
  int ppid = 0;
  std::optional<int> rank;
  std::string label;
  bool forked = false;
  int64_t steps = 0;
  std::optional<double> seconds_since_step;
  std::vector<ThreadView> threads;  // first the one that takes the steps, or else the main one
  ProcessRole role = ProcessRole::kMain;
  std::optional<double> idle_seconds;  // since it last computed, if it ever has
  std::optional<bool> in_training_loop;
  std::vector<CollectiveLog> collectives;  // of a rank that stands still
  std::vector<Descendant> dead_children;   // of a rank that may be waiting for one
};

// Threads that wait in the same way and in the same place, in however many processes.
struct ThreadGroup {
  std::string who;  // "ranks 0-5, main thread"
  int64_t count = 1;
  Wait wait = Wait::kUnknown;
  Stack stack;

  bool operator==(const ThreadGroup&) const = default;
};

}  // namespace memvigil
