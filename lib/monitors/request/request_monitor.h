#pragma once

#include <functional>
#include <map>
#include <string>

#include "intake/listener.h"
#include "monitors/monitor.h"
#include "monitors/peak/peak_reader.h"
#include "stack/trace.h"

namespace memvigil {

// Turns oversized and failed requests into findings, one for each place however often it retries.
class RequestMonitor : public Monitor {
 public:
  RequestMonitor(MonitorContext& context, PeakReader& peaks) : context_(context), peaks_(peaks) {}

  struct Request {
    Kind kind;
    Domain domain;
    uint64_t bytes;
  };
  using Wording = std::function<void(Finding&)>;

  // Returns whether there is news to write.
  bool report(const Request& request, uint64_t stack_key, const Trace& trace, const Wording& word);
  bool report(const HostRefusal& refusal, uint64_t stack_key, const Trace& trace);
  void review() override;

 private:
  struct Repeats {
    int64_t count = 0;
    int64_t steps_taken = 0;  // at the latest
    bool has_ended = false;
  };

  std::string finding_at(const Finding& fresh) const;

  MonitorContext& context_;
  PeakReader& peaks_;
  std::map<uint64_t, std::string> finding_of_stack_;
  std::map<std::string, Repeats> repeats_;
};

}  // namespace memvigil
