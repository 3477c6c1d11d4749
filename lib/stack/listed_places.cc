#include "stack/listed_places.h"

#include <algorithm>
#include <atomic>

#include "base/text.h"
#include "model/places.h"

namespace memvigil {
namespace {

struct PlaceList {
  const Settings& settings;
  std::vector<std::atomic<bool>> matched;  // in the order of listed_places()
};

constinit std::atomic<PlaceList*> place_list = nullptr;

// Tries every rule, so that one which another shadows still counts as matched.
template <typename Frames, typename Matches>
bool any_rule_matches(const Frames& frames, Matches matches) {
  PlaceList* list = place_list.load(std::memory_order_acquire);
  bool found = false;
  for (size_t index = 0; list != nullptr && index < list->settings.ignore.size(); ++index) {
    const IgnoreRule& rule = list->settings.ignore[index];
    if (std::ranges::any_of(frames, [&](const auto& frame) { return matches(rule, frame); }))
      list->matched[index] = found = true;
  }
  return found;
}

}  // namespace

void set_listed_places(const Settings& settings) {
  const size_t count = settings.ignore.size() + settings.mine.size();
  if (count > 0) place_list = new PlaceList{settings, std::vector<std::atomic<bool>>(count)};
}

bool is_ignored(const PythonTrace& trace) {
  return any_rule_matches(trace, [](const IgnoreRule& rule, const PythonFrame& frame) {
    return matches_place(rule, frame.place->file, frame.place->line, frame.place->function);
  });
}

bool is_ignored(const Stack& stack) {
  return any_rule_matches(stack, [](const IgnoreRule& rule, const Frame& frame) {
    return matches_place(rule, frame.file, frame.line, frame.function, frame.module);
  });
}

bool is_in_package(std::string_view path, std::string_view dotted_name) {
  // A distribution has a dash where its package has an underscore.
  const auto stands_for = [](char in_name, char in_path) {
    return in_name == in_path || (in_name == '.' && in_path == '/') || (in_name == '-' && in_path == '_');
  };
  if (!std::ranges::equal(dotted_name, path.substr(0, dotted_name.size()), stands_for)) return false;
  path.remove_prefix(dotted_name.size());
  return path.starts_with('/') || path == ".py";
}

bool is_listed_as_mine(std::string_view path) {
  PlaceList* list = place_list.load(std::memory_order_acquire);
  bool found = false;
  for (size_t index = 0; list != nullptr && index < list->settings.mine.size(); ++index) {
    if (is_in_package(path, list->settings.mine[index]))
      list->matched[list->settings.ignore.size() + index] = found = true;
  }
  return found;
}

std::vector<std::string> matched_places() {
  const PlaceList* list = place_list.load(std::memory_order_acquire);
  if (list == nullptr) return {};
  const std::vector<std::string> places = listed_places(list->settings);
  std::vector<std::string> matched;
  for (size_t index = 0; index < places.size(); ++index) {
    if (list->matched[index]) matched.push_back(places[index]);
  }
  return matched;
}

}  // namespace memvigil
