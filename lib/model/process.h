#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/finding.h"
#include "model/history.h"
#include "model/process_role.h"
#include "model/site.h"

namespace memvigil {

// A process is known by run, host, pid and start time, since pids repeat.
struct Identity {
  std::string run_id;
  std::string host;
  int pid = 0;
  int ppid = 0;
  double started = 0;  // seconds since 1970
  std::optional<int> rank;
  std::string command;
  std::string job;             // what the ranks of one job share, on whichever host they were launched
  bool forked = false;         // a copy of its parent that has not called exec
  bool from_launcher = false;  // written by `memvigil run` about its child, not by the process
  int64_t folded = 0;          // when above 0, this is a summary of so many finished workers

  bool operator==(const Identity&) const = default;
};

// Ends the names of a launch's run files, so that they can be picked out without opening any.
std::string run_tag(std::string_view run_id);

// A run directory among the temporary files holds the job's working directory in this file, as a tag.
inline constexpr const char* kWorkingDirectoryFile = ".started-in";
inline std::string working_directory_tag(std::string_view path) { return run_tag(path); }

struct Limit {
  int64_t bytes = 0;
  std::string source;  // "cgroup limit", "RAM", "--limit"
  Unit unit = Unit::kBytes;

  bool operator==(const Limit&) const = default;
};

// What is left of the tightest limit at which the kernel would kill.
struct Headroom {
  Limit limit;
  int64_t bytes = 0;

  bool operator==(const Headroom&) const = default;
};

// The kernel's count of the processes that it has killed for lack of memory, in this one's cgroup.
struct OomKills {
  std::string machine;  // where pids and the counter's path have their meaning
  std::string counter;
  int64_t count = 0;
  std::optional<double> rose_at;  // seconds since the process began
  std::optional<int64_t> cgroup;  // its inode: a restarted container has another cgroup at the same path

  bool operator==(const OomKills&) const = default;
};

// The source of a limit at which Ray kills its workers.
inline constexpr const char* kRayLimit = "Ray memory threshold";

// Among the limits, beside the domains.
inline constexpr const char* kJavaHeapLimit = "java_heap";

// How things stood at the last write.
struct Progress {
  double seconds = 0;  // since the process began
  int64_t steps = 0;   // the number of the last
  std::string step_source;
  std::string phase;
  std::string label;                         // what the process is, such as "loader worker 2"
  std::map<std::string, int64_t> bytes;      // by series, named as in HistoryPoint
  std::map<std::string, Limit> limits;       // by domain
  std::map<std::string, int64_t> dropped;    // what memvigil had no room or time for, by cause
  std::map<std::string, Headroom> headroom;  // by domain
  std::optional<OomKills> oom_kills;
  std::optional<int64_t> planned_steps;  // the number of the last step
  std::map<std::string, int64_t> kept;   // by domain: what, by the verdict, the job's steps have left behind
  ProcessRole role = ProcessRole::kMain;
  std::map<std::string, std::string> gpus;  // by domain, their UUIDs

  bool operator==(const Progress&) const = default;
};

// Absent while a process runs, and after it was killed unseen.
struct Ending {
  std::optional<int> exit_code;
  std::optional<int> signal;
  std::map<std::string, int64_t> oom_kills;  // each counter of the run, as the launcher read it afterwards
  std::optional<int> asked_by;               // SIGTERM or SIGINT, if that reached the launcher first

  bool operator==(const Ending&) const = default;
};

// A signal that this process sent to end another, or that it saw a child die of.
struct SignalEvent {
  int pid = 0;  // negative for a process group
  int signal = 0;
  bool is_sent = false;
  double seconds = 0;  // since this process began
};

// A trainer that owes a step, and does nothing.
struct Standstill {
  ProcessView view;         // with its training thread alone
  double since = 0;         // its last step, in seconds since the process began
  bool is_overdue = false;  // as opposed to a rank that others may merely be waiting for
  int world_size = 0;
};

// All that one run file holds.
struct ProcessRecord {
  Identity identity;
  Progress progress;
  History history;
  std::vector<Site> sites;  // the largest and the fastest growing
  std::vector<Finding> findings;
  std::optional<Ending> ending;
  std::string fault;        // why memvigil stopped watching, if it did
  std::vector<Peak> peaks;  // of the host and of each device
  std::optional<Standstill> standstill;
  std::vector<SignalEvent> signals;  // the latest
};

inline bool is_worker(const ProcessRecord& process) { return is_worker(process.progress.role); }

// In seconds since 1970.
inline double last_sign_of_life(const ProcessRecord& process) {
  return process.identity.started + process.progress.seconds;
}

// A crash or a kill, as opposed to a request to end.
bool is_violent(int signal);
// "SIGSEGV"
std::string signal_name(int signal);

bool has_active_alert(const ProcessRecord& process, const std::vector<std::string>& kinds);

}  // namespace memvigil
