#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Small text helpers for code that enters the job, where Abseil cannot be linked. All ignore the locale.
namespace memvigil {

inline void append_piece(std::string& out, std::string_view piece) { out += piece; }
inline void append_piece(std::string& out, char piece) { out += piece; }
inline void append_piece(std::string& out, std::integral auto piece) { out += std::to_string(piece); }

template <typename... Pieces>
std::string cat(const Pieces&... pieces) {
  std::string out;
  (append_piece(out, pieces), ...);
  return out;
}

std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);
std::string hexadecimal(uint64_t value);
std::string_view base_name(std::string_view path);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts);

// The non-empty, trimmed pieces between any of the separators.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

// The whole of `text` as a number.
std::optional<int64_t> parse_integer(std::string_view text, int base = 10);

// Makes users' text safe for one line of a terminal: control characters and invalid UTF-8 become \xNN.
std::string printable(std::string_view text);

}  // namespace memvigil
