#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace memvigil {

enum class Tone : uint8_t { kStrong, kFaint, kGood, kWarning, kBad };

// How text for a terminal is dressed.
struct Style {
  bool colour = false;
  size_t columns = 100;

  std::string paint(Tone tone, std::string_view text) const;
};

}  // namespace memvigil
