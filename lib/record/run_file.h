#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/sync.h"
#include "model/process.h"

// The text of run files. docs/internals/run-files.md describes the format.
namespace memvigil {

inline constexpr int kRunFileFormat = 1;
inline constexpr std::string_view kRunFileSuffix = ".jsonl";
inline constexpr std::string_view kRecordingSuffix = ".recording";

// A process's recording lies beside its run file.
inline std::string recording_path(std::string_view run_file) {
  return std::string(run_file.substr(0, run_file.size() - kRunFileSuffix.size())).append(kRecordingSuffix);
}

// Text for a run file: to be appended, or to replace all that is there.
struct RunFileUpdate {
  std::string text;
  bool replaces = false;
};

// Keeps a process's record, and turns its changes into lines. It does no I/O.
class RunFileEncoder {
 public:
  explicit RunFileEncoder(Identity identity);

  const ProcessRecord& record() const { return record_; }
  // The only call that another thread may make meanwhile.
  template <typename Read>
  auto with_record(Read read) const {
    const std::lock_guard lock(record_mutex_);
    return read(record_);
  }

  void set_rank(int rank);
  void set_progress(Progress progress);
  void add_point(HistoryPoint point);
  void set_sites(std::vector<Site> sites);
  void set_peaks(std::vector<Peak> peaks);
  void put_finding(const Finding& finding);  // new, or replacing the one with its id
  void set_standstill(std::optional<Standstill> standstill);
  void add_signal(const SignalEvent& event);
  void set_fault(const std::string& fault);
  void set_ending(const Ending& ending);

  // The lines since the last call, or a snapshot once the file has grown long.
  RunFileUpdate take_update();

  // For when an update was lost: the next one is a snapshot.
  void start_over() { needs_snapshot_ = true; }

 private:
  mutable Mutex record_mutex_;
  ProcessRecord record_;
  std::map<uint64_t, uint64_t> written_sites_;  // by id, a hash of the names
  std::string pending_;
  size_t appended_bytes_ = 0;
  bool needs_snapshot_ = true;
};

// A whole run file.
std::string encode_run_file(const ProcessRecord& record);

// The line that says what memvigil did not watch.
std::string encode_fault(const std::string& fault);

struct DecodedRunFile {
  std::optional<ProcessRecord> record;  // absent for a foreign file or a newer format
  std::vector<std::string> problems;    // without the file's name. A torn last line is none.
};

// Stacks by their text. They are half of a file, and every rank of a run has the same ones.
using ParsedStacks = std::map<std::string, Stack, std::less<>>;

DecodedRunFile decode_run_file(std::string_view text, ParsedStacks* parsed_stacks = nullptr);

}  // namespace memvigil
