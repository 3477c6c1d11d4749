#include "record/point_reader.h"

#include <nlohmann/json.hpp>

namespace memvigil {
namespace {

// nlohmann's SAX interface. Returning false ends the parse.
class PointHandler {
 public:
  explicit PointHandler(HistoryPoint& point) : point_(point) {}

  bool start_object(size_t /*size*/) { return ++depth_ == 1 || (depth_ == 2 && field_ == "series"); }
  bool end_object() { return --depth_ >= 0; }
  bool start_array(size_t /*size*/) {
    bounds_read_ = 0;
    return ++depth_ == 3;
  }
  bool end_array() { return --depth_ == 2 && bounds_read_ == 2; }

  bool key(const std::string& name) {
    if (depth_ == 1) field_ = name;
    if (depth_ == 2) range_ = &point_.series.try_emplace(point_.series.end(), name)->second;
    return true;
  }

  bool number_unsigned(uint64_t number) {
    if (number > kLargest) return false;
    const auto value = static_cast<int64_t>(number);
    if (depth_ == 3) (++bounds_read_ == 1 ? range_->low : range_->high) = value;
    if (is_at("step")) point_.step = value;
    return depth_ == 3 || is_at("step") || number_float(static_cast<double>(number), {});
  }

  bool number_float(double number, const std::string& /*text*/) {
    if (is_at("seconds")) point_.seconds = number;
    return is_at("seconds") && std::abs(number) <= kLargest;
  }

  bool string(const std::string& text) {
    if (is_at("phase")) point_.phase = text;
    return is_at("phase") || is_at("type");
  }

  static bool number_integer(int64_t /*negative*/) { return false; }
  static bool null() { return false; }
  static bool boolean(bool /*value*/) { return false; }
  static bool binary(const auto& /*value*/) { return false; }
  static bool parse_error(size_t /*at*/, const std::string& /*token*/, const auto& /*error*/) {
    return false;
  }

 private:
  static constexpr uint64_t kLargest = uint64_t{1} << 50;

  bool is_at(std::string_view field) const { return depth_ == 1 && field_ == field; }

  HistoryPoint& point_;
  int depth_ = 0;
  std::string field_;
  Range* range_ = nullptr;
  int bounds_read_ = 0;
};

}  // namespace

std::optional<HistoryPoint> read_point(std::string_view line) {
  HistoryPoint point;
  PointHandler handler(point);
  return nlohmann::json::sax_parse(line, &handler) ? std::optional(std::move(point)) : std::nullopt;
}

}  // namespace memvigil
