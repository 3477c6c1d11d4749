#pragma once

#include <atomic>
#include <string>

#include "output/console.h"
#include "output/finding_store.h"
#include "record/run_file.h"
#include "runtime/work_queue.h"

namespace memvigil {

// Gets a process's record onto the disk, from a queue of its own.
class RunWriter final : public FindingListener {
 public:
  RunWriter(const Identity& identity, const std::string& directory, Console& console);

  RunFileEncoder& encoder() { return encoder_; }
  const ProcessRecord& record() const { return encoder_.record(); }
  const std::string& directory() const { return directory_; }
  bool has_written() const { return has_written_; }
  WorkQueue& queue() { return queue_; }

  void on_change(const FindingChange& change) override;
  // Queues all changes so far.
  void commit();
  // False if the queue is full.
  bool append_recording(std::string text);

  // Any thread may call it, whatever state the encoder was left in.
  void record_fault(const std::string& fault);

  // Appends the ending at once, if there is a file. Safe in a signal handler.
  void append_exit_code(int code) const;

 private:
  bool write(const RunFileUpdate& update);
  bool prepare_directory() const;

  RunFileEncoder encoder_;
  const Identity first_identity_;
  const bool is_temporary_;
  std::string directory_;
  std::string path_;
  Console& console_;
  std::string fault_line_;         // the queue's alone
  bool has_recording_ = false;     // likewise
  bool recording_failed_ = false;  // likewise
  std::atomic<bool> update_lost_ = false;
  std::atomic<bool> has_written_ = false;
  WorkQueue queue_{"memvigil-file", Descriptors::kOwn, 64};
};

}  // namespace memvigil
