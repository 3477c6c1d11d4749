#pragma once

#include "base/options.h"
#include "intake/step_clock.h"
#include "model/observation.h"
#include "monitors/code_reader.h"
#include "monitors/gauges.h"
#include "output/finding_store.h"
#include "peers/peer_context.h"
#include "track/site_table.h"
#include "verdict/verdict.h"

#include <map>

namespace memvigil {

// All that a monitor is handed: the time, the settings, the store, and the latest readings.
struct MonitorContext {
  const Settings& settings;
  const Identity& identity;
  FindingStore& findings;
  Gauges& gauges;
  CodeReader& code;
  PeerContext peers;

  // As of this round.
  double now = 0;
  StepState steps;
  std::optional<int64_t> parent_step;  // of the process that forked this one, if it takes steps

  std::optional<int> exit_code;  // once the process exits
  Verdicts verdicts;
  std::map<Domain, int64_t>
      context_growth;  // what each device's CUDA context has gained since training began

  // For the recorder.
  std::map<std::string, int64_t> extra_series;  // figures had by other means, such as "device:0.reserved"
  std::map<std::string, std::string> gpus;      // as in Progress
  std::optional<Standstill> standstill;
  bool standstill_has_changed = false;
  bool wants_record = false;  // a monitor needs the run file written in this round

  const Verdict& verdict(Domain domain) const { return verdict_on(verdicts, domain); }
  // One that is raised now.
  Finding new_finding(Kind kind, Domain domain) const;
  std::vector<Site> name_sites(std::vector<TracedSite> traced, NamingEffort effort);
  // Before the stacks of a native program are named.
  void find_wrappers(NamingEffort effort);
  // Those of the Python files among these frames.
  LoopIndexes loops_of(const Stack& frames) const;
  // In seconds since 1970. A source file that has changed since then is not the one that runs.
  double code_loaded_by() const { return identity.started + steps.first_step_seconds.value_or(now); }
};

// Feeds a detector, and takes what it finds to the store. No call may block, save on the CodeReader.
class Monitor {
 public:
  virtual ~Monitor() = default;

  virtual void observe(const Observation& /*observation*/) {}
  // After each round of observations: about ten times a second, and whenever the job asks for findings.
  virtual void review() {}
  // When the process exits, or asks for a verdict as if it did.
  virtual void conclude() {}
};

}  // namespace memvigil
