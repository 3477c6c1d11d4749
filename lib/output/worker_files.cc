#include "output/worker_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "probe/identity.h"
#include "record/fold.h"
#include "record/run_file.h"

namespace memvigil {
namespace {

// The latest stay whole, since one of them may be why the job died.
constexpr size_t kFinishedKept = 16;
constexpr size_t kFoldBatch = 16;
constexpr int kNoProcess = 0;

// A folder of empty files named "TIME PID FILE". Unlike the run directory, it is short to list.
class Roster {
 public:
  Roster(const std::string& directory, const Identity& identity)
      : directory_(directory + '/'),
        folder_(cat(
            directory, "/.workers/",
            hexadecimal(hash_text(cat(identity.run_id, ' ', identity.host, ' ', identity.rank.value_or(-1)))),
            '/')) {}

  void add(const std::string& file_name, int pid) const {
    // A summary counts as the oldest, and so is folded again each time.
    const int64_t time = pid == kNoProcess ? 0 : monotonic_nanoseconds();
    make_directories(folder_);
    write_file(cat(folder_, time, ' ', pid, ' ', file_name), O_CREAT | O_EXCL, "");
  }

  void fold_finished() const {
    std::vector<Entry> finished = finished_entries();
    if (finished.size() < kFinishedKept + kFoldBatch) return;
    finished.resize(finished.size() - kFinishedKept);
    std::map<std::string, Batch> batches;
    for (const Entry& entry : finished) {
      // Whoever removes an entry owns its file, so siblings may fold at the same time.
      if (unlink(cat(folder_, entry.name).c_str()) != 0) continue;
      auto record = decode_run_file(read_file(entry.path).value_or("")).record;
      if (!record || !(is_worker(*record) || record->progress.steps == 0)) continue;
      Batch& batch = batches[worker_kind(record->progress.label)];
      batch.paths.push_back(entry.path);
      batch.records.push_back(std::move(*record));
    }
    for (const auto& [kind, batch] : batches) replace_by_summary(batch);
  }

 private:
  struct Entry {
    int64_t time;
    std::string name;
    std::string path;
  };

  struct Batch {
    std::vector<std::string> paths;
    std::vector<ProcessRecord> records;
  };

  // Oldest first.
  std::vector<Entry> finished_entries() const {
    std::vector<Entry> finished;
    for (const std::string& name : list_directory(folder_)) {
      const auto words = split(name, " ");
      const auto pid =
          words.size() == 3 && name.ends_with(kRunFileSuffix) ? parse_integer(words[1]) : std::nullopt;
      if (pid && !process_exists(*pid))
        finished.push_back({parse_integer(words[0]).value_or(0), name, cat(directory_, words[2])});
    }
    std::ranges::sort(finished, {}, &Entry::time);
    return finished;
  }

  void replace_by_summary(const Batch& batch) const {
    const ProcessRecord summary = fold_records(batch.records);
    const std::string name = cat("workers-", new_run_file_name(summary.identity), kRunFileSuffix);
    if (!replace_file(directory_ + name, encode_run_file(summary))) return;
    for (const std::string& path : batch.paths) {
      unlink(path.c_str());
      unlink(recording_path(path).c_str());
    }
    add(name, kNoProcess);
  }

  std::string directory_;
  std::string folder_;
};

}  // namespace

void enrol_run_file(const std::string& directory, const std::string& file_name, const Identity& identity) {
  const Roster roster(directory, identity);
  roster.add(file_name, identity.pid);
  roster.fold_finished();
}

}  // namespace memvigil
