#include "report/process_summaries.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/text.h"
#include "base/units.h"
#include "record/fold.h"
#include "report/table.h"

namespace memvigil {
namespace {

using ProcessKey = std::pair<std::string_view, int>;

// "torchrun" of "/venv/bin/python /venv/bin/torchrun train.py".
std::string program_of(std::string_view command) {
  for (const std::string_view word : split(command, " ")) {
    const std::string_view name = base_name(word);
    if (!name.starts_with("python") && !word.starts_with('-')) return shortened(printable(name), 24);
  }
  return "";
}

std::string own_name(const Identity& identity) {
  if (identity.rank) return cat("rank ", *identity.rank);
  const std::string program = program_of(identity.command);
  return cat("pid ", identity.pid, program.empty() ? "" : cat(" (", program, ')'));
}

void finish_story(ProcessSummary& story) {
  const ProcessRecord& lead = story.lead();
  for (const ProcessRecord* member : story.members)
    story.count += std::clamp<int64_t>(member->identity.folded, 1, INT32_MAX);
  if (story.members.size() > 1) story.joined = join_histories(story.members);
  story.series = summarise_series(story.history());
  story.name = own_name(lead.identity);
  if (story.workers) {
    const std::string kind = printable(worker_kind(lead.progress.label));
    const std::string parent = lead.identity.rank ? story.name : cat("pid ", lead.identity.ppid);
    story.name = cat(story.count > 1 ? cat(format_count(story.count), ' ', kind, 's') : kind, " of ", parent);
  }
}

}  // namespace

const SeriesSummary* ProcessSummary::main_series() const {
  const auto resident = std::ranges::find(series, "host.resident", &SeriesSummary::name);
  if (resident != series.end()) return &*resident;
  return series.empty() ? nullptr : series.data();
}

std::vector<ProcessSummary> stories_of(const Run& run) {
  std::map<ProcessKey, const ProcessRecord*> by_pid;
  std::map<std::tuple<ProcessKey, std::optional<int>, std::string>, size_t> worker_stories;
  std::vector<ProcessSummary> stories;
  for (const ProcessRecord& process : run.processes) {
    const Identity& identity = process.identity;
    const auto parent = by_pid.find({identity.host, identity.ppid});
    const bool worker = is_worker(process) || (parent != by_pid.end() && parent->second->progress.steps > 0 &&
                                               process.progress.steps == 0);
    by_pid[{identity.host, identity.pid}] = &process;
    size_t position = stories.size();
    if (worker) {
      const std::tuple key(ProcessKey(identity.host, identity.ppid), identity.rank,
                           worker_kind(process.progress.label));
      position = worker_stories.try_emplace(key, position).first->second;
    }
    if (position == stories.size()) stories.push_back({.workers = worker});
    stories[position].members.push_back(&process);
  }
  std::ranges::for_each(stories, finish_story);
  std::ranges::stable_sort(stories, {}, [](const ProcessSummary& story) {
    return std::pair(story.lead().identity.rank.value_or(INT32_MAX), story.workers);
  });
  return stories;
}

}  // namespace memvigil
