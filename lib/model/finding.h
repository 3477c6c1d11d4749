#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/domain.h"
#include "model/holding.h"
#include "model/outlook.h"
#include "model/peak.h"
#include "model/site.h"
#include "model/threads.h"

namespace memvigil {

enum class Kind : uint8_t { kLeak, kOversized, kAllocFailed, kOomForecast, kStall, kKilled, kOverLimit };
inline constexpr std::array<std::string_view, 7> kKindNames{
    "leak", "oversized", "alloc_failed", "oom_forecast", "stall", "killed", "over_limit"};

enum class LeakClass : uint8_t {
  kHeap,
  kFragmentation,
  kMapping,
  kLateTouch,
  kCopyOnWrite,
  kShared,
  kCache,
  kDoesNotFit,
  kContext
};
inline constexpr std::array<std::string_view, 9> kLeakClassNames{"heap",       "fragmentation", "mapping",
                                                                 "late_touch", "copy_on_write", "shared",
                                                                 "cache",      "does_not_fit",  "context"};

// A note is recorded, but is not printed, starts no action and fails no job.
enum class Severity : uint8_t { kAlert, kNote };
inline constexpr std::array<std::string_view, 2> kSeverityNames{"alert", "note"};

constexpr std::string_view name_of(Severity severity) {
  return kSeverityNames[static_cast<size_t>(severity)];
}
constexpr std::string_view name_of(Kind kind) { return kKindNames[static_cast<size_t>(kind)]; }
constexpr std::string_view name_of(LeakClass type) { return kLeakClassNames[static_cast<size_t>(type)]; }

// The value of an enum whose names are listed in order.
template <typename Enum, size_t N>
constexpr std::optional<Enum> enum_named(const std::array<std::string_view, N>& names,
                                         std::string_view name) {
  for (size_t index = 0; index < N; ++index) {
    if (names[index] == name) return static_cast<Enum>(index);
  }
  return std::nullopt;
}

// A further line of an alert, under a label of at most five letters. An empty label continues the last.
struct Note {
  std::string label;
  std::string text;

  bool operator==(const Note&) const = default;
};

// Empty text means unknown.
struct Finding {
  std::string id;
  Kind kind = Kind::kLeak;
  std::optional<LeakClass> leak_class;
  Domain domain;
  bool active = true;
  Severity severity = Severity::kAlert;
  std::optional<int64_t> step;  // when it was first raised
  double seconds = 0;           // likewise, since the process began
  uint64_t bytes = 0;           // grown so far, or requested
  std::optional<double> bytes_per_step;
  std::optional<double> bytes_per_second;
  int64_t count = 1;  // how often the request was repeated
  std::string phase;  // set when it happens in one phase alone
  std::optional<Frame> blame;
  Stack stack;
  std::optional<Outlook> outlook;  // of an active forecast
  std::optional<Peak> peak;        // of a job that does not fit
  Holding holding = Holding::kUnknown;
  std::optional<int64_t> bound_bytes;  // where the growth is known to end

  std::string message;  // what happened, in one line
  std::string holder;
  std::string left;
  std::string cure;  // the name of the row that gave the advice
  std::string advice;
  std::vector<Note> notes;
  std::vector<ThreadGroup> threads;  // in a stall, what all the others are doing
  std::string incident;       // where processes tell of one fault from different lines: what they share
  std::string ranks_at_line;  // "ranks 0, 2-7", where the blamed line need not be this process's

  bool is_note() const { return severity == Severity::kNote; }
  bool is_active_alert() const { return active && !is_note(); }
  bool operator==(const Finding&) const = default;
};

// Equal for findings that tell of the same fault, in whichever process and on whichever device.
std::string likeness_of(const Finding& finding);

}  // namespace memvigil
