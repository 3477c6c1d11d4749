#include "report/table.h"

#include <algorithm>

#include "base/text.h"

namespace memvigil {
namespace {

bool starts_character(char byte) { return (byte & 0xc0) != 0x80; }

size_t width_of(std::string_view text) { return std::ranges::count_if(text, starts_character); }

}  // namespace

Table::Table(std::string alignment, std::vector<std::string> headings) : alignment_(std::move(alignment)) {
  add(std::move(headings), Tone::kFaint);
}

void Table::add(std::vector<std::string> cells, std::optional<Tone> tone) {
  cells.resize(alignment_.size());
  rows_.push_back({std::move(cells), tone});
}

std::string Table::render(const Style& style) const {
  if (rows_.size() == 1) return "";
  std::vector<size_t> widths(alignment_.size());
  for (const Row& row : rows_) {
    std::ranges::transform(widths, row.cells, widths.begin(), [](size_t width, const std::string& cell) {
      return std::max(width, width_of(cell));
    });
  }
  std::string text = "\n";
  for (const Row& row : rows_) {
    std::string line;
    for (size_t column = 0; column < widths.size(); ++column) {
      const std::string& cell = row.cells[column];
      const std::string padding(widths[column] - width_of(cell), ' ');
      line += alignment_[column] == 'r' ? cat(padding, cell, "  ") : cat(cell, padding, "  ");
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += cat(row.tone ? style.paint(*row.tone, line) : line, '\n');
  }
  return text;
}

std::string shortened(std::string_view text, size_t columns) {
  if (width_of(text) <= columns) return std::string(text);
  size_t kept = 0;
  const auto* const cut =
      std::ranges::find_if(text, [&](char byte) { return starts_character(byte) && ++kept >= columns; });
  return cat(std::string_view(text.begin(), cut), "…");
}

}  // namespace memvigil
