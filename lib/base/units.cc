#include "base/units.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/text.h"

namespace memvigil {
namespace {

struct Quantity {
  double number;
  std::string_view unit;
};

// Takes a number and the letters after it off the front of lowercase `text`.
std::optional<Quantity> take_quantity(std::string_view& text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || !std::isfinite(number) || number < 0) return std::nullopt;
  text = trim({end, text.end()});
  const std::string_view unit = text.substr(0, text.find_first_not_of("abcdefghijklmnopqrstuvwxyz"));
  text = trim(text.substr(unit.size()));
  return Quantity{number, unit};
}

std::optional<double> bytes_in(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") return 1;
  const size_t power = std::string_view("kmgtp").find(unit[0]);
  const std::string_view rest = unit.substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "b" || rest == "i" || rest == "ib")) {
    return std::nullopt;
  }
  return static_cast<double>(kKiB << (10 * power));
}

std::optional<double> seconds_in(std::string_view unit) {
  constexpr std::array<std::pair<std::string_view, double>, 5> kUnits{{{"ms", 0.001},
                                                                       {"s sec secs second seconds", 1},
                                                                       {"m min mins minute minutes", 60},
                                                                       {"h hr hrs hour hours", 3600},
                                                                       {"d day days", 86400}}};
  for (const auto& [spellings, seconds] : kUnits) {
    if (std::ranges::count(split(spellings, " "), unit) > 0) return seconds;
  }
  return std::nullopt;
}

}  // namespace

std::optional<int64_t> parse_bytes(std::string_view text) {
  const std::string lower = lowercase(trim(text));
  std::string_view rest = lower;
  const auto quantity = take_quantity(rest);
  if (!quantity || !rest.empty()) return std::nullopt;
  const auto scale = bytes_in(quantity->unit);
  if (!scale || quantity->number * *scale >= 0x1p63) return std::nullopt;
  return static_cast<int64_t>(quantity->number * *scale);
}

std::optional<double> parse_percentage(std::string_view text) {
  text = trim(text);
  const auto quantity = take_quantity(text);
  if (!quantity || !quantity->unit.empty() || text != "%") return std::nullopt;
  return quantity->number / 100;
}

std::optional<double> parse_seconds(std::string_view text) {
  const std::string lower = lowercase(trim(text));
  std::string_view rest = lower;
  std::optional<double> total;
  while (!rest.empty()) {
    const auto quantity = take_quantity(rest);
    if (!quantity) return std::nullopt;
    const bool bare = quantity->unit.empty() && !total && rest.empty();
    const auto scale = bare ? 1.0 : seconds_in(quantity->unit);
    if (!scale) return std::nullopt;
    total = total.value_or(0) + quantity->number * *scale;
  }
  return total;
}

std::string format_fixed(double value, int decimals) {
  std::array<char, 400> digits{};
  return {digits.data(),
          std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed, decimals).ptr};
}

std::string format_bytes(double bytes) {
  constexpr std::array<std::string_view, 7> kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  size_t unit = 0;
  for (; std::abs(bytes) >= 1023.5 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  std::string number = format_fixed(bytes, unit > 0 && std::abs(bytes) < 99.95 ? 1 : 0);
  if (number.ends_with(".0")) number.resize(number.size() - 2);
  return cat(number, ' ', kUnits[unit]);
}

std::string format_seconds(double seconds) {
  if (seconds < 9.95) return cat(format_fixed(seconds, 1), " s");
  if (seconds < 119.5) return cat(format_fixed(seconds, 0), " s");
  const int64_t minutes = std::llround(std::min(seconds, 1e15) / 60);
  if (minutes < 60) return cat(minutes, " min");
  if (minutes >= int64_t{48} * 60) return cat(format_count((minutes + 720) / 1440), " days");
  return minutes % 60 == 0 ? cat(minutes / 60, " h") : cat(minutes / 60, " h ", minutes % 60, " min");
}

std::string format_count(int64_t count) {
  std::string digits = std::to_string(count);
  const ptrdiff_t first = count < 0 ? 1 : 0;
  for (ptrdiff_t at = std::ssize(digits) - 3; at > first; at -= 3) digits.insert(at, ",");
  return digits;
}

}  // namespace memvigil
