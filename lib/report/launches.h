#pragma once

#include <set>
#include <string>
#include <vector>

#include "report/merge.h"

namespace memvigil {

struct RunListing {
  std::string id;
  double started = 0;  // seconds since 1970
  std::string command;
};

struct RunFiles {
  RunListing listing;              // of its first launch
  std::set<std::string> launches;  // the run ids in its files
  std::vector<FileHeader> files;
};

// Each launch makes up its own run id, and a job on several hosts is launched on each. Launches are one run
// when they hold different ranks of one job. Returns the newest run first.
std::vector<RunFiles> sort_into_runs(std::vector<FileHeader> files);

}  // namespace memvigil
