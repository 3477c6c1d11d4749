#include "base/named_sources.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>

#include "base/fork_reset.h"
#include "base/sync.h"
#include "base/units.h"

namespace memvigil {
namespace {

struct NamedSource {
  std::string path;
  std::string label;
  std::string text;
};

constinit Mutex sources_mutex;
constinit std::atomic<std::deque<NamedSource>*> named_sources = nullptr;  // newest first

[[gnu::init_priority(ForkReset::kPriority)]] const ForkReset named_sources_reset([] {
  if (sources_mutex.reset_after_fork()) named_sources = nullptr;
});

std::optional<std::string> look_up_source(std::string NamedSource::*key, std::string_view value,
                                          std::string NamedSource::*wanted) {
  if (named_sources == nullptr) return std::nullopt;
  const std::lock_guard lock(sources_mutex);
  const auto& sources = *named_sources;
  const auto found = std::ranges::find(sources, value, key);
  return found != sources.end() ? std::optional(*found.*wanted) : std::nullopt;
}

}  // namespace

void name_source(std::string path, std::string label, std::string_view text) {
  constexpr size_t kMostSources = 1000;
  constexpr size_t kMostText = 2 * kMiB;
  constexpr size_t kLongestText = 64 * kKiB;
  const std::lock_guard lock(sources_mutex);
  if (named_sources == nullptr) named_sources = new std::deque<NamedSource>;
  auto& sources = *named_sources;
  sources.push_front({std::move(path), std::move(label), std::string(text.substr(0, kLongestText))});
  size_t kept = 0;
  for (size_t bytes = 0; kept < std::min(sources.size(), kMostSources) && bytes < kMostText; ++kept)
    bytes += sources[kept].text.size();
  sources.resize(kept);
}

std::string label_of_source(const std::string& path) {
  return look_up_source(&NamedSource::path, path, &NamedSource::label).value_or(path);
}

std::optional<std::string> text_of_source(std::string_view label) {
  return look_up_source(&NamedSource::label, label, &NamedSource::text);
}

}  // namespace memvigil
