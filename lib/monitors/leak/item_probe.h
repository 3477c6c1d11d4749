#pragma once

#include <optional>

#include "alert/leak_words.h"
#include "monitors/monitor.h"

namespace memvigil {

// Finds the line whose descriptors or threads stay, and what they are.
class ItemProbe {
 public:
  ItemProbe(MonitorContext& context, const Leak& leak) : context_(context), first_count_(leak.bytes) {}

  // Nothing until some have been seen to be made and to stay.
  std::optional<LeakCircumstances> evidence(const Leak& leak, bool at_once);

 private:
  MonitorContext& context_;
  int64_t first_count_;
  int64_t looked_at_count_ = 0;
};

}  // namespace memvigil
