#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace memvigil {

enum class Unit : uint8_t { kBytes, kItems };

// What can leak, and has a limit of its own: host, shm, pinned or device:N memory, descriptors or threads.
// Figures that are called bytes are in their domain's unit. Recordings hold the indexes, so add at the end.
class Domain {
 public:
  static constexpr int kMaxDevices = 32;
  static constexpr int kCount = 5 + kMaxDevices;

  constexpr Domain() = default;
  static constexpr Domain host() { return Domain(0); }
  static constexpr Domain shm() { return Domain(1); }
  static constexpr Domain pinned() { return Domain(2); }
  static constexpr Domain device(int ordinal) { return Domain(3 + ordinal); }
  static constexpr Domain descriptors() { return Domain(3 + kMaxDevices); }
  static constexpr Domain threads() { return Domain(4 + kMaxDevices); }
  static constexpr Domain from_index(int index) { return Domain(index); }
  static std::optional<Domain> parse(std::string_view name);

  constexpr int index() const { return index_; }
  constexpr bool is_in_host_memory() const { return index_ < 3; }
  constexpr bool is_device() const { return !is_in_host_memory() && !counts_items(); }
  constexpr bool counts_items() const { return index_ >= descriptors().index_; }
  constexpr Unit unit() const { return counts_items() ? Unit::kItems : Unit::kBytes; }
  constexpr int ordinal() const { return index_ - 3; }
  std::string name() const;

  constexpr auto operator<=>(const Domain&) const = default;

 private:
  constexpr explicit Domain(int index) : index_(static_cast<uint8_t>(index)) {}
  uint8_t index_ = 0;
};

// Pinned and shared memory count against the host's limits too.
constexpr bool counts_against(Domain domain, Domain limited) {
  return domain == limited || (limited == Domain::host() && domain.is_in_host_memory());
}

}  // namespace memvigil
