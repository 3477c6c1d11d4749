#include "monitors/monitor.h"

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

}  // namespace memvigil
