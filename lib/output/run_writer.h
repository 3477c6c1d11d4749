#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "peers/peer_context.h"
#include "record/run_file.h"
#include "runtime/work_queue.h"

namespace memvigil {

// Gets a process's record onto the disk, from a queue of its own.
class RunWriter {
 public:
  // `warn` is called once, on that queue, if the file cannot be written.
  RunWriter(const Identity& identity, std::function<void(const std::string&)> warn);

  RunFileEncoder& encoder() { return encoder_; }
  const RunFileEncoder& encoder() const { return encoder_; }
  const std::string& directory() const { return directory_; }
  bool has_written() const { return has_written_; }
  WorkQueue& queue() { return queue_; }
  PeerContext peer_context() {
    return {encoder_.record().identity, directory_, queue_, [this] { return has_written(); }};
  }

  // Queues all changes so far.
  void commit();

  // Appends the ending at once, if there is a file. Safe in a signal handler.
  void append_exit_code(int code) const;

 private:
  bool write(const RunFileUpdate& update) const;
  bool prepare_directory() const;

  RunFileEncoder encoder_;
  std::string directory_;
  std::string path_;
  std::function<void(const std::string&)> warn_;
  std::atomic<bool> update_lost_ = false;
  std::atomic<bool> has_written_ = false;
  WorkQueue queue_{"memvigil-file", Descriptors::kOwn, 64};
};

}  // namespace memvigil
