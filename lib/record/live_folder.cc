#include "record/live_folder.h"

#include <sys/stat.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cerrno>

#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "record/json.h"

namespace memvigil {
namespace {

constexpr std::string_view kAnswerSuffix = ".json";
constexpr int64_t kRollsKept = 600;
constexpr int64_t kHighestRoll = int64_t{1} << 50;

}  // namespace

LiveFolder::LiveFolder(const std::string& run_directory) : folder_(run_directory + "/.live") {}

bool LiveFolder::write(const std::string& name, const std::string& text) const {
  if (replace_file(path_of(name), text)) return true;
  // Whoever may write to the run directory may write here, even if root asks first.
  struct stat parent {};
  if (errno != ENOENT || stat(folder_.substr(0, folder_.rfind('/') + 1).c_str(), &parent) != 0) return false;
  if (mkdir(folder_.c_str(), 0700) == 0) {
    [[maybe_unused]] const int refused = lchown(folder_.c_str(), parent.st_uid, parent.st_gid);
    chmod(folder_.c_str(), parent.st_mode & 02777);
  } else if (errno != EEXIST) {
    return false;
  }
  return replace_file(path_of(name), text);
}

// Opening a file makes a network file system check its cache, which a stat does not.
bool LiveFolder::has_changed(Flag& flag) {
  std::string text = read_file(path_of(flag.name)).value_or(flag.seen.value_or(""));
  const bool changed = flag.seen && *flag.seen != text;
  flag.seen = std::move(text);
  return changed;
}

bool LiveFolder::change(Flag& flag) {
  const std::string token = cat(hexadecimal(mix(getpid(), monotonic_nanoseconds())), '\n');
  if (!write(flag.name, token)) return false;
  flag.seen = token;
  return true;
}

int64_t LiveFolder::read_roll() const {
  const int64_t roll = parse_integer(trim(read_file(path_of("roll")).value_or(""))).value_or(0);
  return roll > 0 && roll < kHighestRoll ? roll : 0;
}

std::optional<int64_t> LiveFolder::call_roll() {
  // The time keeps it rising even if the file was lost. A clock that is behind does no harm.
  const int64_t roll = std::max(read_roll() + 1, nanoseconds_on(CLOCK_REALTIME) / 1'000'000'000);
  return write("roll", cat(roll, '\n')) ? std::optional(roll) : std::nullopt;
}

std::string LiveFolder::name_for(const std::string& host, int pid) {
  std::string name = cat(host, '-', pid);
  std::ranges::replace(name, '/', '_');
  return name;
}

void LiveFolder::answer(const ProcessView& view) const {
  write(cat(name_for(view.host, view.pid), kAnswerSuffix), json_text(view));
}

std::vector<std::string> LiveFolder::list_answers() const {
  std::vector<std::string> names;
  for (const std::string& file : list_directory(folder_)) {
    if (file.ends_with(kAnswerSuffix)) names.push_back(file.substr(0, file.size() - kAnswerSuffix.size()));
  }
  std::ranges::sort(names);
  return names;
}

std::optional<ProcessView> LiveFolder::read_answer(const std::string& name) const {
  try {
    const auto text = read_file(path_of(cat(name, kAnswerSuffix)));
    auto view = text ? Json::parse(*text).get<ProcessView>() : ProcessView();
    return view.threads.empty() ? std::nullopt : std::optional(std::move(view));
  } catch (const std::exception&) {
    return std::nullopt;  // a damaged answer is no answer
  }
}

std::vector<ProcessView> LiveFolder::read_answers(const std::vector<std::string>& names, int64_t roll) const {
  std::vector<ProcessView> views;
  for (const std::string& name : names) {
    auto view = read_answer(name);
    if (view && view->roll < roll - kRollsKept) unlink(path_of(cat(name, kAnswerSuffix)).c_str());
    if (view && view->roll >= roll) views.push_back(std::move(*view));
  }
  return views;
}

void LiveFolder::blame(const std::string& name, const std::string& waiter) const {
  write(cat(name, ".blame"), waiter);
}

std::optional<std::string> LiveFolder::take_blame(const std::string& name) const {
  const std::string path = path_of(cat(name, ".blame"));
  auto waiter = read_file(path);
  if (waiter) unlink(path.c_str());
  return waiter;
}

}  // namespace memvigil
