#include "detect/growth_class.h"

#include <algorithm>

#include "model/code_roles.h"
#include "model/places.h"

namespace memvigil {
namespace {

// The frames that the user's innermost line called.
std::span<const Frame> library_frames(const Stack& stack) {
  return {stack.begin(), std::ranges::find_if(stack, &Frame::user)};
}

bool is_compiler_frame(const Frame& frame) { return is_in_a_compiler(frame.file, frame.function); }

}  // namespace

LeakClass class_of_site(const Site& site) {
  if (site.domain == Domain::shm()) return LeakClass::kShared;
  if (std::ranges::any_of(library_frames(site.stack), is_compiler_frame)) return LeakClass::kCache;
  return site.origin == Origin::kMapping ? LeakClass::kMapping : LeakClass::kHeap;
}

GrowthCause explain_copied_pages(std::span<const LinePages> lines) {
  const auto most = std::ranges::max_element(lines, {}, &LinePages::exclusive);
  return {LeakClass::kCopyOnWrite,
          most == lines.end() || most->exclusive == 0 ? std::nullopt : std::optional(most->line)};
}

bool is_within_import(const Stack& stack) {
  return std::ranges::any_of(library_frames(stack),
                             [](const Frame& frame) { return frame.file.starts_with("<frozen importlib"); });
}

bool is_expected_growth(const Site& site, const std::vector<IgnoreRule>& rules) {
  const bool is_mapped = site.origin == Origin::kMapping || site.origin == Origin::kReservation;
  const bool jvm_heap = is_mapped && !site.stack.empty() && site.stack[0].module.ends_with("/libjvm.so");
  return jvm_heap || is_within_import(site.stack) || std::ranges::any_of(rules, [&](const IgnoreRule& rule) {
           return std::ranges::any_of(site.stack, [&](const Frame& frame) {
             return matches_place(rule, frame.file, frame.line, frame.function, frame.module);
           });
         });
}

}  // namespace memvigil
