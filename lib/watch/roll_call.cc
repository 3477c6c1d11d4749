#include "watch/roll_call.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"

namespace memvigil {

RollCall::RollCall(const std::string& run_directory, const std::string& topic, std::optional<int> rank,
                   double since)
    : run_directory_(run_directory),
      folder_(cat(run_directory, "/.alerts/", hexadecimal(hash_text(topic)), '/')),
      rank_(rank),
      since_(since) {}

bool RollCall::is_of_this_run(const std::string& name) const {
  struct stat file {};
  return stat(cat(folder_, name).c_str(), &file) == 0 &&
         static_cast<double>(file.st_mtim.tv_sec) + static_cast<double>(file.st_mtim.tv_nsec) * 1e-9 >=
             since_;
}

void RollCall::answer() const {
  // The run directory is the writer's to make, with the right permissions.
  if (access(run_directory_.c_str(), W_OK) != 0 || !make_directories(folder_) || !rank_) return;
  const File mark(cat(folder_, *rank_), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
}

std::optional<std::set<int>> RollCall::claim() const {
  // Exactly one process can create each name, and each run that uses the directory takes the next.
  for (int run = 0;; ++run) {
    const std::string name = cat("said-", run);
    if (File(cat(folder_, name), O_WRONLY | O_CREAT | O_EXCL) || errno != EEXIST) break;
    if (is_of_this_run(name)) return std::nullopt;
  }
  std::set<int> ranks;
  if (rank_) ranks.insert(*rank_);
  for (const std::string& name : list_directory(folder_)) {
    const auto rank = parse_integer(name);
    if (rank && *rank >= 0 && *rank <= INT_MAX && is_of_this_run(name)) ranks.insert(static_cast<int>(*rank));
  }
  return ranks;
}

}  // namespace memvigil
