#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace memvigil {

// A kind of memory with a limit of its own: host, shm, pinned or device:N.
class Domain {
 public:
  static constexpr int kMaxDevices = 32;
  static constexpr int kCount = 3 + kMaxDevices;

  constexpr Domain() = default;
  static constexpr Domain host() { return Domain(0); }
  static constexpr Domain shm() { return Domain(1); }
  static constexpr Domain pinned() { return Domain(2); }
  static constexpr Domain device(int ordinal) { return Domain(3 + ordinal); }
  static constexpr Domain from_index(int index) { return Domain(index); }
  static std::optional<Domain> parse(std::string_view name);

  constexpr int index() const { return index_; }
  constexpr bool is_device() const { return index_ >= 3; }
  constexpr int ordinal() const { return index_ - 3; }
  std::string name() const;

  constexpr auto operator<=>(const Domain&) const = default;

 private:
  constexpr explicit Domain(int index) : index_(static_cast<uint8_t>(index)) {}
  uint8_t index_ = 0;
};

}  // namespace memvigil
