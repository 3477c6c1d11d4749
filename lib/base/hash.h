#pragma once

#include <cstdint>
#include <span>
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

// One round of mixing for every two words.
constexpr uint64_t hash_words(std::span<const uint64_t> words, uint64_t hash) {
  size_t index = 0;
  for (; index + 1 < words.size(); index += 2)
    hash = mix(hash + words[index] * 0xbf58476d1ce4e5b9, words[index + 1]);
  return index < words.size() ? mix(hash, words[index]) : hash;
}

// Advances `state`, and returns a number in (0, 1].
constexpr double next_uniform(uint64_t& state) {
  state += 0x9e3779b97f4a7c15;
  return static_cast<double>((mix(mix(state, state >> 31), 1) >> 11) + 1) * 0x1p-53;
}

}  // namespace memvigil
