#include "report/launches.h"

#include <algorithm>
#include <map>

namespace memvigil {
namespace {

// No rendezvous waits longer for a host.
constexpr double kLaunchSpread = 1800;

using RanksByJob = std::map<std::string, std::set<int>>;

struct Gathering {
  RunFiles run;
  RanksByJob ranks;
  double last_rank_started = 0;

  void add(FileHeader file) {
    const Identity& identity = file.identity;
    if (run.files.empty()) run.listing = {identity.run_id, identity.started, identity.command};
    if (identity.rank && !identity.job.empty() && ranks[identity.job].insert(*identity.rank).second) {
      last_rank_started = std::max(last_rank_started, identity.started);
    }
    run.launches.insert(identity.run_id);
    run.files.push_back(std::move(file));
  }

  bool shares_job_with(const Gathering& other) const {
    return std::ranges::any_of(other.ranks, [&](const auto& entry) { return ranks.contains(entry.first); });
  }

  bool has_room_for(const Gathering& launch) const {
    for (const auto& [job, wanted] : launch.ranks) {
      const auto taken = ranks.find(job);
      if (taken != ranks.end() &&
          std::ranges::any_of(wanted, [&](int rank) { return taken->second.contains(rank); }))
        return false;
    }
    return launch.run.listing.started - last_rank_started < kLaunchSpread;
  }
};

// Oldest first.
std::vector<Gathering> sort_into_launches(std::vector<FileHeader> files) {
  std::ranges::stable_sort(files, {}, [](const FileHeader& file) {
    return std::pair(file.identity.started, !file.identity.from_launcher);
  });
  std::map<std::string, size_t> positions;
  std::vector<Gathering> launches;
  for (FileHeader& file : files) {
    const size_t position = positions.try_emplace(file.identity.run_id, launches.size()).first->second;
    launches.resize(positions.size());
    launches[position].add(std::move(file));
  }
  return launches;
}

}  // namespace

std::vector<RunFiles> sort_into_runs(std::vector<FileHeader> files) {
  std::vector<Gathering> gathered;
  for (Gathering& launch : sort_into_launches(std::move(files))) {
    const auto latest = std::find_if(gathered.rbegin(), gathered.rend(),
                                     [&](const Gathering& run) { return run.shares_job_with(launch); });
    if (latest == gathered.rend() || !latest->has_room_for(launch)) {
      gathered.push_back(std::move(launch));
      continue;
    }
    for (FileHeader& file : launch.run.files) latest->add(std::move(file));
  }
  std::vector<RunFiles> runs;
  for (auto run = gathered.rbegin(); run != gathered.rend(); ++run) runs.push_back(std::move(run->run));
  return runs;
}

}  // namespace memvigil
