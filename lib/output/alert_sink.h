#pragma once

#include <cstdint>

#include "model/finding.h"

namespace memvigil {

struct Alert {
  enum class Type : uint8_t { kRaised, kEnded, kHolderFound, kNoteChanged };
  // The log gets only so many alerts of a kind, and says so at the first that it leaves out.
  enum class InLog : uint8_t { kShown, kFirstLeftOut, kLeftOut };

  Type type;
  const Finding& finding;
  InLog in_log = InLog::kShown;
};

// Somewhere that alerts go. No call may block.
class AlertSink {
 public:
  virtual void send(const Alert& alert) = 0;

 protected:
  ~AlertSink() = default;
};

}  // namespace memvigil
