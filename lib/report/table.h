#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/style.h"

namespace memvigil {

// Columns of printable text, lined up for a terminal.
class Table {
 public:
  // `alignment` has a letter for each column: l or r.
  Table(std::string alignment, std::vector<std::string> headings);

  void add(std::vector<std::string> cells, std::optional<Tone> tone = std::nullopt);

  // Starts with an empty line. A table without rows gives nothing.
  std::string render(const Style& style) const;

 private:
  struct Row {
    std::vector<std::string> cells;
    std::optional<Tone> tone;
  };

  std::string alignment_;
  std::vector<Row> rows_;
};

// Cuts printable text to so many characters, and marks the cut.
std::string shortened(std::string_view text, size_t columns);

}  // namespace memvigil
