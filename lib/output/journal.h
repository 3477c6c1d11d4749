#pragma once

#include <atomic>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "model/process.h"
#include "output/actions.h"
#include "output/callbacks.h"
#include "output/exports.h"
#include "output/run_writer.h"
#include "peers/shared_alerts.h"
#include "runtime/work_queue.h"

namespace memvigil {

// Where findings go: the run file, the log and the job's callbacks. Use it with the watcher locked,
// except where noted.
class Journal {
 public:
  explicit Journal(const Identity& identity);

  const ProcessRecord& record() const { return writer_.encoder().record(); }
  const Identity& identity() const { return record().identity; }
  const Finding* find(const std::string& id) const;

  // Gives the finding its id, and announces it. An alert that is held waits for release(), or `hold` seconds.
  void raise(Finding& finding, double hold = 0);
  // The same for one that another process has told of already.
  void raise_quietly(Finding& finding);
  // Records new figures quietly. A change of status is announced.
  void update(const Finding& finding);
  // Records it, and tells no one.
  void note(const Finding& finding) { writer_.encoder().put_finding(finding); }
  // Tells of a finding again, as it now stands.
  void announce(const Finding& finding);
  // Returns false if the alert has gone out already.
  bool release(const std::string& id);
  void release_due(double now);
  // Adds to an alert, unless another process has printed that alert for this one.
  void follow_up(const std::string& id, std::string lines);

  // Any thread may call these.
  void say(std::string lines);
  void warn(const std::string& text);
  uint64_t revision() const { return revision_; }
  bool flush(double seconds);

  void set_label(const std::string& label) { label_ = label; }
  RunWriter& writer() { return writer_; }
  WorkQueue& log_queue() { return log_queue_; }
  Actions& actions() { return actions_; }
  Callbacks& callbacks() { return callbacks_; }
  std::string process_text() const;

 private:
  void tell(const Finding& finding);

  WorkQueue log_queue_{"memvigil-log", Descriptors::kShared, 64};
  RunWriter writer_;
  SharedAlerts shared_alerts_;
  Exports exports_;
  Callbacks callbacks_;
  Actions actions_{*this};
  std::string label_;
  std::map<std::string, double> held_until_;
  std::map<Kind, int> alerts_;
  std::set<std::string> shown_;
  std::atomic<uint64_t> revision_ = 0;
};

}  // namespace memvigil
