#include "model/site.h"

#include <algorithm>

namespace memvigil {

std::optional<Frame> blame_of(const Stack& stack) {
  auto found = std::ranges::find_if(stack, &Frame::user);
  if (found == stack.end()) found = std::ranges::find_if(stack, &Frame::responsible);
  if (found == stack.end() || (!found->user && found->function.empty())) {
    found = std::ranges::find_if(stack, [](const Frame& frame) { return !frame.function.empty(); });
  }
  return found == stack.end() ? std::nullopt : std::optional(*found);
}

const Frame* library_of(const Stack& stack) {
  const auto found = std::ranges::find_if(stack, &Frame::responsible);
  return found == stack.end() ? nullptr : &*found;
}

}  // namespace memvigil
