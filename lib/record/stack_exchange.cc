#include "record/stack_exchange.h"

#include <unistd.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "record/json.h"

namespace memvigil {
namespace {

constexpr int64_t kAnswerLifeMilliseconds = 600'000;
constexpr int64_t kHighestRequest = int64_t{1} << 50;

}  // namespace

// Opening a file makes a network file system check its cache, which a stat does not.
bool PeerFlag::was_raised() {
  std::string text = directory_.read("flags", name_).value_or(seen_.value_or(""));
  const bool changed = seen_ && *seen_ != text;
  seen_ = std::move(text);
  return changed;
}

bool PeerFlag::raise() {
  const std::string token = hexadecimal(mix(getpid(), monotonic_nanoseconds()));
  if (!directory_.publish("flags", name_, token)) return false;
  seen_ = token;
  return true;
}

int64_t StackExchange::latest_request() const {
  const int64_t request = parse_integer(directory_.read("requests", "stacks").value_or("")).value_or(0);
  return request > 0 && request < kHighestRequest ? request : 0;
}

// The number is the time, so that it keeps rising even if the file was lost.
std::optional<int64_t> StackExchange::request_stacks() const {
  const auto now = directory_.milliseconds_now();
  if (!now) return std::nullopt;
  const int64_t request = std::max(latest_request() + 1, *now);
  return directory_.publish("requests", "stacks", cat(request)) ? std::optional(request) : std::nullopt;
}

std::string StackExchange::name_for(const std::string& host, int pid) {
  std::string name = cat(host, '-', pid);
  std::ranges::replace(name, '/', '_');
  return name;
}

void StackExchange::answer(int64_t request, const ProcessView& view) const {
  directory_.publish("stacks", name_for(view.host, view.pid),
                     json_text({{"request", request}, {"process", view}}));
}

std::vector<std::string> StackExchange::list_answers() const { return directory_.keys("stacks"); }

std::vector<ProcessView> StackExchange::read_answers(const std::vector<std::string>& names,
                                                     int64_t request) const {
  std::vector<ProcessView> views;
  for (const auto& [name, text] : directory_.collect("stacks", names)) {
    try {
      const Json answer = Json::parse(text);
      const auto answered = answer.at("request").get<int64_t>();
      if (answered < request - kAnswerLifeMilliseconds) directory_.retract("stacks", name);
      if (answered < request) continue;
      auto view = answer.at("process").get<ProcessView>();
      if (!view.threads.empty()) views.push_back(std::move(view));
    } catch (const std::exception&) {
      continue;  // a damaged answer is no answer
    }
  }
  return views;
}

void StackExchange::blame(const std::string& name, const std::string& waiter) const {
  directory_.publish("blame", name, waiter);
}

std::optional<std::string> StackExchange::take_blame(const std::string& name) const {
  auto waiter = directory_.read("blame", name);
  if (waiter) directory_.retract("blame", name);
  return waiter;
}

}  // namespace memvigil
