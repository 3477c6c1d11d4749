#pragma once

#include <optional>
#include <string>

namespace memvigil {

// Where torchrun, Slurm, MPI or Kubernetes has placed a process. What they do not say is empty.
struct ClusterPlace {
  std::optional<int> rank;
  std::string job;   // the same on every host of a job with several ranks; a later job may have it again
  std::string host;  // the scheduler's name for it
};

// From the variables that the process began with.
ClusterPlace read_cluster_place(int pid);

}  // namespace memvigil
