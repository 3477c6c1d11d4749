#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <variant>

#include "explain/failure.h"

namespace memvigil {

// The fixed words for a message that holds no figure but its size.
struct Story {
  std::string_view message;
  std::string_view why;
  std::string_view settings;  // that govern what ran short
  bool harmless = false;
  bool shm_ran_out = false;
  bool is_beyond_watch = false;
};

using LineDecoder = std::optional<Failure> (*)(std::string_view line);  // nothing when the phrase misled

struct Rule {
  std::string_view phrase;  // at least four bytes
  Subject subject;
  std::variant<const Story*, LineDecoder> reading;
  std::string_view also;        // a second phrase that the line must hold
  std::string_view size_label;  // for a story: the words before the size requested

  // What a line that holds `phrase` says.
  std::optional<Failure> read(std::string_view line) const;
};

// The first of them that reads a line has it.
std::span<const Rule> all_rules();

std::span<const Rule> framework_rules();
std::span<const Rule> xla_rules();
std::span<const Rule> device_rules();
std::span<const Rule> jvm_rules();
std::span<const Rule> host_rules();
std::span<const Rule> limit_rules();
std::span<const Rule> kill_rules();

}  // namespace memvigil
