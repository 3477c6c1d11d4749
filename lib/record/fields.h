#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>

#include "base/text.h"

// A type gets its JSON form from one function, list_fields(Fields&, T&), which both writes and reads.
// Reading throws on a value of the wrong type; a missing key keeps its default, and an unknown key is
// passed over.
namespace memvigil {

using Json = nlohmann::json;

// Refuses a number that its field cannot hold, or that a reader could not safely add to another.
template <typename T>
void read_value(const Json& json, T& value) {
  if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, bool>) {
    constexpr double kHighest = std::is_unsigned_v<T>      ? 0x1p64
                                : sizeof(T) == sizeof(int) ? INT32_MAX
                                                           : 0x1p60;
    constexpr double kLowest = std::is_unsigned_v<T> ? 0 : -kHighest;
    const auto number = json.get<double>();
    const bool whole = std::is_floating_point_v<T> || json.is_number_integer() || std::abs(number) < 0x1p60;
    if (number < kLowest || number > kHighest || !whole)
      throw std::out_of_range(cat(json.dump(), " is out of range"));
  }
  json.get_to(value);
}

template <typename T>
void read_value(const Json& json, std::optional<T>& value) {
  read_value(json, value.emplace());
}

template <typename T>
void read_value(const Json& json, std::map<std::string, T>& values) {
  for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) read_value(value, values[key]);
}

// How a field is written when it is empty, false or not above 0.
enum class Unset : uint8_t { kAsItIs, kNull, kOmitted };

class Fields {
 public:
  explicit Fields(Json::object_t& written) : written_(&written) {}
  explicit Fields(const Json::object_t& read) : read_(&read) {}

  bool reading() const { return read_ != nullptr; }

  template <typename T>
  void operator()(const char* key, T& value, Unset unset = Unset::kAsItIs) {
    if (reading()) {
      if (const Json* found = find(key)) read_value(*found, value);
    } else if (unset == Unset::kAsItIs || is_set(value)) {
      (*written_)[key] = json_of(value);
    } else if (unset == Unset::kNull) {
      (*written_)[key] = nullptr;
    }
  }

  // A number that is written to three decimals.
  template <typename T>
  void rounded(const char* key, T& value, Unset unset = Unset::kAsItIs) {
    (*this)(key, value, unset);
    if (reading() || !written_->contains(key)) return;
    if (Json& number = (*written_)[key]; number.is_number())
      number = std::round(number.get<double>() * 1000) / 1000;
  }

  // An enum by its name. A name that a later version adds is no reason to drop the record, unless `vital`.
  template <typename Enum>
  void named(const char* key, Enum& value, std::span<const std::string_view> names, bool vital = false) {
    std::optional<Enum> known = value;
    named(key, known, names, vital);
    if (reading()) value = *known;
  }

  template <typename Enum>
  void named(const char* key, std::optional<Enum>& value, std::span<const std::string_view> names,
             bool vital = false) {
    std::string name(value && !reading() ? names[static_cast<size_t>(*value)] : "");
    (*this)(key, name, Unset::kNull);
    if (!reading() || name.empty()) return;
    if (const auto found = std::ranges::find(names, name); found != names.end()) {
      value = static_cast<Enum>(found - names.begin());
    } else if (vital) {
      throw std::invalid_argument(cat("unknown ", key, " \"", name, '"'));
    }
  }

  void require(const char* key) const {
    if (reading() && find(key) == nullptr) throw std::invalid_argument(cat("key '", key, "' not found"));
  }

 private:
  const Json* find(const char* key) const {
    const auto found = read_->find(key);
    return found == read_->end() || found->second.is_null() ? nullptr : &found->second;
  }

  template <typename T>
  static bool is_set(const T& value) {
    if constexpr (requires { value.has_value(); }) return value.has_value();
    if constexpr (requires { value.empty(); }) return !value.empty();
    if constexpr (std::is_arithmetic_v<T>) return value > T();
    return true;
  }

  static Json json_of(const auto& value) { return value; }
  template <typename T>
  static Json json_of(const std::optional<T>& value) {
    return value ? Json(*value) : Json();
  }

  Json::object_t* written_ = nullptr;
  const Json::object_t* read_ = nullptr;
};

template <typename T>
concept HasFields = requires(Fields& fields, T& value) {
  list_fields(fields, value);
};

template <HasFields T>
void to_json(Json& json, const T& value) {
  json = Json::object();
  Fields fields(json.get_ref<Json::object_t&>());
  list_fields(fields, const_cast<T&>(value));  // writing changes no field
}

template <HasFields T>
void from_json(const Json& json, T& value) {
  Fields fields(json.get_ref<const Json::object_t&>());
  list_fields(fields, value);
}

}  // namespace memvigil
