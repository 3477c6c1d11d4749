#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace memvigil {

// The last few lines that speak of memory running short, and that no rule could read.
class StrayLines {
 public:
  // Only a line with one of these, in any case of letters, can be kept.
  static std::span<const std::string_view> phrases();

  static bool tells_of_shortage(std::string_view line);
  void take(std::string_view line, int64_t number);

  // A paragraph that quotes those after the given line, or nothing.
  std::string describe(int64_t after_line) const;

 private:
  struct Excerpt {
    std::string text;
    std::string words;  // without figures, so that a line which recurs is kept once
    int64_t number = 0;
  };

  std::vector<Excerpt> excerpts_;
};

}  // namespace memvigil
