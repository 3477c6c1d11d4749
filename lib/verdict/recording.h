#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/units.h"
#include "verdict/round.h"

// The text of recordings. docs/internals/replay.md describes the format.
namespace memvigil {

// With its run file, a process then leaves at most 16 MiB.
inline constexpr size_t kMaxRecordingBytes = 15 * kMiB;

// What the probes answered, in the round before these entries.
struct EvidenceAnswer {
  Domain domain;
  std::optional<LineId> line;
  int series = 0;
  bool was_asked = true;  // else the line was named in case other settings find a leak there
  std::optional<LeakCircumstances> evidence;
};

struct SourceAnswer {
  Domain domain;
  GrowthSource source;
};

struct SpeakerAnswer {
  Domain domain;
  bool speaks = false;
};

// The holder of the leak that has this domain, line and class.
struct FoundHolder {
  Domain domain;
  std::optional<Frame> blame;
  std::optional<LeakClass> leak_class;
  Holder holder;
};

// As earlier releases recorded it. The decoder gives a FoundHolder in its place.
struct WordedHolder : FoundHolder {};

struct RecordingIsFull {};

// An entry's index is its tag in the file. A round's observations are entries of their own, before it.
using Entry = std::variant<Settings, Observation, Round, EvidenceAnswer, SourceAnswer, SpeakerAnswer,
                           WordedHolder, RecordingIsFull, FoundHolder>;

// Rounds its times and orders its lines as a recording does, so that the monitors see the same in both.
void normalize(Round& round);

// What an entry is written against: it holds only what has changed.
struct RecordingState {
  std::array<std::vector<uint64_t>, std::variant_size_v<Entry>> last_numbers;
  std::map<LineId, LineLevel> lines;
  std::vector<std::string_view> texts;
  std::map<std::string, uint64_t, std::less<>> index_of_text;
};

class RecordingEncoder {
 public:
  RecordingEncoder(const Identity& identity, const Settings& settings,
                   size_t most_bytes = kMaxRecordingBytes);

  // These do nothing once the recording is full.
  void add(Entry entry);
  void add_round(const Round& round);
  bool is_full() const { return is_full_; }

  // The text that is yet to be appended to the file. Whoever does so clears it.
  std::string& pending() { return pending_; }

 private:
  std::string encode(Entry& entry);

  RecordingState state_;
  std::string pending_;
  size_t room_;
  bool is_full_ = false;
};

// Throws std::invalid_argument, with a message for the user, at what it cannot read.
class RecordingDecoder {
 public:
  explicit RecordingDecoder(std::string_view text);

  const Identity& identity() const { return identity_; }
  // Nothing at the end, or at a torn last line. A round comes with its observations.
  std::optional<Entry> next();

 private:
  Entry decode(std::string_view line);

  std::string_view text_;
  size_t line_number_ = 1;
  Identity identity_;
  RecordingState state_;
};

}  // namespace memvigil
