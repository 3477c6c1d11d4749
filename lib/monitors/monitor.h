#pragma once

#include "intake/step_clock.h"
#include "model/observation.h"
#include "monitors/gauges.h"
#include "output/journal.h"
#include "stack/namer.h"
#include "track/site_table.h"

namespace memvigil {

// What monitors work with. All of it is under the watcher's lock.
struct WatchContext {
  StepClock& clock;
  Journal journal;
  Gauges gauges;
  Namer namer;
  StepState steps;  // as of this round
  double now = 0;
  PeerContext peers = journal.writer().peer_context();

  // One that is raised now.
  Finding new_finding(Kind kind, Domain domain) const;
  std::vector<Site> name_sites(std::vector<TracedSite> traced, NamingEffort effort);
};

// Feeds a detector, and takes what it finds to the journal. No call may block.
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
