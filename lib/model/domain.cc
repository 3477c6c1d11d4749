#include "model/domain.h"

#include "base/text.h"

namespace memvigil {

std::string Domain::name() const {
  if (is_device()) return cat("device:", ordinal());
  if (counts_items()) return *this == descriptors() ? "descriptors" : "threads";
  if (*this == host()) return "host";
  return *this == shm() ? "shm" : "pinned";
}

std::optional<Domain> Domain::parse(std::string_view name) {
  for (int index = 0; index < kCount; ++index) {
    if (from_index(index).name() == name) return from_index(index);
  }
  return std::nullopt;
}

}  // namespace memvigil
