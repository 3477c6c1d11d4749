#include "explain/rule.h"

#include <vector>

#include "base/text.h"
#include "explain/fields.h"

namespace memvigil {

std::optional<Failure> Rule::read(std::string_view line) const {
  if (!contains(line, also)) return std::nullopt;
  if (const auto* decode = std::get_if<LineDecoder>(&reading)) return (*decode)(line);
  if (is_source_code(line)) return std::nullopt;
  const Story& story = *std::get<const Story*>(reading);
  Failure failure{.message = std::string(story.message),
                  .harmless = story.harmless,
                  .is_beyond_watch = story.is_beyond_watch};
  if (!size_label.empty()) {
    // A short label may occur earlier in the line too.
    const auto later = size_after(text_after(line, phrase), size_label);
    failure.requested = later ? later : size_after(line, size_label);
  }
  if (failure.requested) failure.message += cat(": ", format_size(*failure.requested), " requested");
  if (!story.why.empty()) failure.notes.push_back({"why", std::string(story.why)});
  if (!story.settings.empty()) failure.notes.push_back(set_by(story.settings));
  failure.evidence.limit.shm_ran_out = story.shm_ran_out;
  return failure;
}

// A framework's message often wraps a back end's, which wraps the system's, so the outer ones come first.
std::span<const Rule> all_rules() {
  static const std::vector<Rule> rules = [] {
    std::vector<Rule> joined;
    for (const auto part : {framework_rules(), xla_rules(), device_rules(), jvm_rules(), host_rules(),
                            limit_rules(), kill_rules()}) {
      joined.insert(joined.end(), part.begin(), part.end());
    }
    return joined;
  }();
  return rules;
}

}  // namespace memvigil
