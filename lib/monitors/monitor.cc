#include "monitors/monitor.h"

#include "stack/python_frames.h"
#include "track/tracker.h"

namespace memvigil {

Finding MonitorContext::new_finding(Kind kind, Domain domain) const {
  const bool counts_steps = steps.taken > 0 || steps.armed_seconds;
  return {.kind = kind, .domain = domain, .step = counts_steps ? steps.step : parent_step, .seconds = now};
}

std::vector<Site> MonitorContext::name_sites(std::vector<TracedSite> traced, NamingEffort effort) {
  std::vector<Trace> traces;
  for (TracedSite& site : traced) traces.push_back(std::move(site.trace));
  std::vector<Stack> stacks = code.name(traces, effort);
  std::vector<Site> sites;
  for (size_t index = 0; index < traced.size(); ++index) {
    sites.push_back(std::move(traced[index].site));
    sites.back().stack = std::move(stacks[index]);
  }
  return sites;
}

void MonitorContext::find_wrappers(NamingEffort effort) {
  constexpr size_t kSitesOfEachSort = 32;
  if (python_interpreter_address() != 0) return;
  auto sites = LockedTracker()->sites.held_and_freed_sites(kSitesOfEachSort);
  if (sites.size() > 1) code.learn_wrappers(name_sites(std::move(sites), effort), effort);
}

LoopIndexes MonitorContext::loops_of(const Stack& frames) const {
  std::set<std::string> paths;
  for (const Frame& frame : frames) {
    if (frame.language == Language::kPython) paths.insert(frame.file);
  }
  const auto read_all = [paths, loaded_by = code_loaded_by()] { return read_loops(paths, loaded_by); };
  return paths.empty() ? LoopIndexes() : code.read(read_all).value_or(LoopIndexes());
}

}  // namespace memvigil
