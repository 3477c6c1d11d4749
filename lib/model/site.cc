#include "model/site.h"

#include <algorithm>

namespace memvigil {

std::optional<Frame> blame_of(const Stack& stack) {
  auto found = std::ranges::find_if(stack, &Frame::user);
  if (found == stack.end()) {
    found = std::ranges::find_if(stack, [](const Frame& frame) { return !frame.function.empty(); });
  }
  return found == stack.end() ? std::nullopt : std::optional(*found);
}

}  // namespace memvigil
