#include "report/style.h"

#include <array>

#include "base/text.h"

namespace memvigil {

std::string Style::paint(Tone tone, std::string_view text) const {
  constexpr std::array<std::string_view, 5> kCodes{"1", "2", "1;32", "1;33", "1;31"};
  if (!colour || text.empty()) return std::string(text);
  return cat("\x1b[", kCodes[static_cast<size_t>(tone)], 'm', text, "\x1b[0m");
}

}  // namespace memvigil
