#pragma once

#include <string_view>

namespace memvigil {

inline constexpr std::string_view kEraseLine = "\r\x1b[K";

// Whether a descriptor is a terminal that understands escape codes. Needs no heap, and keeps errno.
bool is_terminal(int descriptor);

// Likewise, unless NO_COLOR is set.
bool takes_colour(int descriptor);

}  // namespace memvigil
