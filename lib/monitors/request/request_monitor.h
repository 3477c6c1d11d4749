#pragma once

#include <functional>
#include <map>
#include <string>

#include "monitors/monitor.h"
#include "stack/trace.h"

namespace memvigil {

// Turns oversized and failed requests into findings, one for each place however often it retries.
class RequestMonitor : public Monitor {
 public:
  explicit RequestMonitor(WatchContext& context) : context_(context) {}

  struct Request {
    Kind kind;
    Domain domain;
    uint64_t bytes;
  };
  using Wording = std::function<void(Finding&, WatchContext&)>;

  // Returns whether there is news to write.
  bool report(const Request& request, uint64_t stack_key, const Trace& trace, const Wording& word);
  void review() override;

 private:
  struct Repeats {
    int64_t count = 0;
    int64_t steps_taken = 0;  // at the latest
    bool has_ended = false;
  };

  std::string finding_at(const Finding& fresh) const;

  WatchContext& context_;
  std::map<uint64_t, std::string> finding_of_stack_;
  std::map<std::string, Repeats> repeats_;
};

// Reports a request on the calling thread, and returns once the alert is out: the process may not live
// another millisecond. Call within guarded(). `word` fills in the message and notes.
void report_request(const RequestMonitor::Request& request, const RequestMonitor::Wording& word);

void report_oversized(Domain domain, uint64_t bytes, const Limit& limit);
void report_failed(Domain domain, uint64_t bytes);

}  // namespace memvigil
