#pragma once

#include <optional>
#include <string_view>

#include "model/history.h"

namespace memvigil {

// Most of a large run's lines are points, and building a document for each would take most of a report's
// time. Empty if the line has anything but a point's own fields, with whole bytes.
std::optional<HistoryPoint> read_point(std::string_view line);

}  // namespace memvigil
