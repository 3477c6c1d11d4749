#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "probe/proc.h"
#include "probe/process_table.h"

namespace memvigil {

// The host memory of the job's other processes on this machine. A page that several share counts once.
class ProcessTree {
 public:
  // `share` is the part of a core that the costly figures may take.
  void read(double now, double share);

  // Takes in the other tasks of its Slurm step on this node, since they share what the step asked for.
  void span_slurm_step();
  bool spans_slurm_step() const { return spans_step_; }

  size_t size() const { return members_.size(); }
  // Add this process's resident and shared bytes for the whole job's. Negative if it shares most of them.
  int64_t others_bytes() const { return others_bytes_; }
  // Summed over all: shared memory that is mapped, and bytes written anywhere.
  int64_t shared_or_written_bytes() const { return shared_or_written_; }

  struct Grower {
    int pid = 0;
    int64_t bytes = 0;
  };
  // The other process that has gained most since it was first seen.
  std::optional<Grower> largest_grower() const;

 private:
  struct Member {
    int ppid = 0;
    ProcessMemory memory;
    int64_t counted_elsewhere = 0;
    std::optional<int64_t> first_bytes;
    std::optional<int64_t> first_resident;
    std::optional<double> measured_at;

    int64_t mapped() const { return memory.resident + memory.shared; }
    int64_t bytes() const { return mapped() > counted_elsewhere ? mapped() - counted_elsewhere : 0; }
  };

  void find_members();
  bool is_fork_of_a_member(int pid, const Member& member) const;
  bool read_member(int pid, Member& member);
  void measure_overlap(int pid, Member& member, double now);

  ProcessTable table_;
  std::map<int, Member> members_;
  int64_t others_bytes_ = 0;
  int64_t shared_or_written_ = 0;
  double overlap_credit_ = 0.02;  // seconds of CPU
  double read_at_ = 0;
  bool spans_step_ = false;
};

}  // namespace memvigil
