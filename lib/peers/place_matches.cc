#include "peers/place_matches.h"

#include <algorithm>

#include "base/hash.h"
#include "base/text.h"

namespace memvigil {
namespace {

constexpr const char* kMatchesTopic = "matched";
constexpr const char* kLauncherEntry = "launcher";

std::string match_key(const std::string& scope, const std::string& place) {
  return hexadecimal(hash_text(place, hash_text(scope)));
}

}  // namespace

PlaceMatches::PlaceMatches(std::string run_directory, const std::string& run_id, const std::string& job)
    : directory_(std::move(run_directory)), scopes_{run_id} {
  if (!job.empty()) scopes_.push_back(job);
}

void PlaceMatches::add(const std::string& place) const {
  for (const std::string& scope : scopes_) {
    const std::string key = match_key(scope, place);
    if (!directory_.read(kMatchesTopic, key)) directory_.publish(kMatchesTopic, key, "");
  }
}

bool PlaceMatches::has(const std::string& place) const {
  return std::ranges::any_of(scopes_, [&](const std::string& scope) {
    return directory_.read(kMatchesTopic, match_key(scope, place)).has_value();
  });
}

std::vector<std::string> PlaceMatches::warnings(const std::vector<std::string>& places) const {
  std::vector<std::string> lines;
  for (const std::string& place : places) {
    if (has(place)) continue;
    lines.push_back(cat(place, " matched nothing that allocated memory in this run. It takes ",
                        place.starts_with("--mine")
                            ? "the name by which an installed package is imported"
                            : "a FILE, FILE:LINE or FUNCTION from a finding's stack"));
  }
  return lines;
}

void PlaceMatches::leave_to_launcher() const { add(kLauncherEntry); }
bool PlaceMatches::is_left_to_launcher() const { return has(kLauncherEntry); }

}  // namespace memvigil
