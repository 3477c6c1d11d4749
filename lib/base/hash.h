#pragma once

#include <cstdint>
#include <string_view>

namespace memvigil {

constexpr uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29);
}

// The same in every process and release, unlike std::hash.
constexpr uint64_t hash_text(std::string_view text, uint64_t hash = 1) {
  for (const char letter : text) hash = mix(hash, static_cast<unsigned char>(letter));
  return hash;
}

// Advances `state`, and returns a number in (0, 1].
constexpr double next_uniform(uint64_t& state) {
  state += 0x9e3779b97f4a7c15;
  return static_cast<double>((mix(mix(state, state >> 31), 1) >> 11) + 1) * 0x1p-53;
}

}  // namespace memvigil
