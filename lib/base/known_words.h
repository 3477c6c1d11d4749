#pragma once

#include <string_view>

namespace memvigil {

constexpr bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }
constexpr bool is_upper(char letter) { return letter >= 'A' && letter <= 'Z'; }
constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
constexpr bool is_alphanumeric(char letter) {
  return is_lower(letter) || is_upper(letter) || is_digit(letter);
}

// Whether it is made of words from a fixed list and of numbers, as "val/loss", "cuda:0" and "3e-4" are.
// Numbers that are neither small nor round may have `most_digits` together.
bool is_known_text(std::string_view text, size_t most_digits);

}  // namespace memvigil
