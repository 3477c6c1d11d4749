#include "peers/alert_deduplicator.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"

namespace memvigil {

AlertDeduplicator::AlertDeduplicator(const std::string& run_directory, const std::string& topic,
                                     std::optional<int> rank, double since)
    : run_directory_(run_directory),
      folder_(cat(run_directory, "/.alerts/", hexadecimal(hash_text(topic)), '/')),
      rank_(rank),
      since_(since) {}

bool AlertDeduplicator::was_written_since(const std::string& name, double time) const {
  struct stat file {};
  return stat(cat(folder_, name).c_str(), &file) == 0 &&
         static_cast<double>(file.st_mtim.tv_sec) + static_cast<double>(file.st_mtim.tv_nsec) * 1e-9 >= time;
}

// A rank's mark holds the last round that it took part in.
void AlertDeduplicator::answer() {
  // The run directory is the writer's to make, with the right permissions.
  if (access(run_directory_.c_str(), W_OK) != 0 || !make_directories(folder_) || !rank_) return;
  const std::string mark = cat(*rank_);
  if (const auto last = parse_integer(read_file(folder_ + mark).value_or("")); last >= 0 && last < INT_MAX) {
    round_ = *last + (was_written_since(mark, since_) ? 0 : 1);
  }
  replace_file(folder_ + mark, cat(round_));
}

std::optional<std::set<int>> AlertDeduplicator::claim() {
  // One rank may speak before another has even started.
  constexpr double kStartSpread = 30;
  // Exactly one process can create each round's file, and each run that uses the directory has a new round.
  bool speaks = true;
  for (; !File(cat(folder_, "said-", round_), O_WRONLY | O_CREAT | O_EXCL) && errno == EEXIST; ++round_) {
    speaks = !was_written_since(cat("said-", round_), since_ - (rank_ ? kStartSpread : 0));
    if (!speaks) break;
  }
  if (rank_) replace_file(cat(folder_, *rank_), cat(round_));
  if (!speaks) return std::nullopt;
  std::set<int> ranks;
  if (rank_) ranks.insert(*rank_);
  for (const std::string& name : list_directory(folder_)) {
    const auto rank = parse_integer(name);
    if (rank && *rank >= 0 && *rank <= INT_MAX && was_written_since(name, since_))
      ranks.insert(static_cast<int>(*rank));
  }
  return ranks;
}

}  // namespace memvigil
