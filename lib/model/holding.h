#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace memvigil {

// What the holder search has learned about whether growth will end.
enum class Holding : uint8_t {
  kUnknown,
  kVariable,    // a container, or an object that owns native memory
  kGraph,       // a retained autograd graph
  kNothing,     // only in recordings of an earlier release
  kBounded,     // a container with a largest size, or state that is made once for each parameter
  kUntilReset,  // the state of a metric
  kLost         // nothing will ever free it
};
inline constexpr std::array<std::string_view, 7> kHoldingNames{"unknown", "variable",    "graph", "nothing",
                                                               "bounded", "until_reset", "lost"};

}  // namespace memvigil
