#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "explain/failure.h"
#include "explain/log_lines.h"
#include "explain/rule.h"
#include "explain/stated_facts.h"
#include "explain/stray_lines.h"
#include "explain/watchdog_lines.h"
#include "explain/xla_listing.h"
#include "report/style.h"

namespace memvigil {

// Finds the memory failures in a log of any size, in constant memory.
class Explainer {
 public:
  Explainer();
  Explainer(const Explainer&) = delete;
  Explainer& operator=(const Explainer&) = delete;

  void feed(std::string_view bytes) { lines_.feed(bytes); }
  void finish() { lines_.finish(); }

  // Notices and lines that were not decoded do not count.
  bool found_failure() const;

  // One paragraph for each failure, in the order of the log; or a line that says there is none.
  // Notices follow, then the lines that were not decoded.
  std::string explanation(const Style& style) const;

 private:
  using Rank = std::optional<int>;

  // The lines about one subject. Only the latest burst of them is told, since earlier ones were survived.
  struct Burst {
    Failure failure;
    XlaListing listing;
    WatchdogLines watchdogs;
    StatedSizes sizes;
    bool takes_sizes = false;
    std::optional<Frame> blame;
    std::optional<Frame> failing_call;  // in a library
    Rank rank;
    std::set<int> ranks;
    int64_t first_line = 0;
    int64_t last_line = 0;
    int64_t earlier_bursts = 0;
  };

  // The innermost frames of the Python traceback that a rank is printing.
  struct Traceback {
    Stack frames;
    int64_t last_line = 0;
  };

  void take_line(std::string_view line, int64_t number);
  bool take_match(const Rule& rule, std::string_view line, int64_t number, Rank rank);
  void take_exception(Burst& burst, std::string_view line, int64_t number, Rank rank);
  void take_unknown(std::string_view line, int64_t number, Rank rank);
  void take_cancellation(std::string_view line, int64_t number);
  void take_frame(std::string_view line, int64_t number, Rank rank);
  Burst& take_failure(Subject subject, Failure failure, int64_t number, Rank rank);
  bool is_told(Subject subject) const;
  static std::string tell(const Burst& burst, const Style& style);

  LogLines lines_;
  std::map<Subject, Burst> bursts_;
  std::map<Rank, Traceback> tracebacks_;
  Burst* listing_burst_ = nullptr;
  Burst* latest_burst_ = nullptr;
  StrayLines strays_;
  int64_t last_frame_line_ = 0;
  int64_t cancelled_from_ = INT64_MAX;  // the line from which a SIGKILL is the scheduler's own
};

}  // namespace memvigil
