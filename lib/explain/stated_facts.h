#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "explain/failure.h"

// What any library's message says of a shortage, read by the words around its sizes.
namespace memvigil {

struct StatedSizes {
  std::optional<uint64_t> requested;
  Precision precision = Precision::kRounded;
  std::optional<uint64_t> free;

  // Fills in those that are not known yet.
  void take(std::string_view line);
  // A failure that knows no size gets these, in place of its guess at the reason.
  void describe(Failure& failure) const;
};

// For a line that tells of a shortage, and that no rule has read. Nothing unless a request of some size
// failed.
std::optional<Failure> read_refusal(std::string_view line);

}  // namespace memvigil
