#include "record/peer_directory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/own_descriptors.h"
#include "base/text.h"

namespace memvigil {
namespace {

// Whoever may write to the run directory may write here, even if root comes first.
bool make_folder_like(const std::string& folder, const struct stat& model) {
  if (mkdir(folder.c_str(), model.st_mode & 0777) != 0) return errno == EEXIST;
  without_taking_a_number([&] {
    const File made(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    [[maybe_unused]] const int refused = fchown(made.descriptor(), model.st_uid, model.st_gid);
    fchmod(made.descriptor(), model.st_mode & 02777);
  });
  return true;
}

// A link appears together with its text, but some file systems have none. False if the path was taken.
bool take_term(const std::string& path, const std::string& candidate) {
  if (symlink(candidate.c_str(), path.c_str()) == 0) return true;
  if (errno == EEXIST) return false;
  return write_file(path, O_CREAT | O_EXCL, candidate) || errno != EEXIST;
}

}  // namespace

std::string PeerDirectory::path_of(const std::string& topic, const std::string& key) const {
  return cat(run_directory_, "/.peers/", topic, '/', key);
}

bool PeerDirectory::make_topic(const std::string& topic) const {
  struct stat model {};
  return stat(run_directory_.c_str(), &model) == 0 && make_folder_like(run_directory_ + "/.peers", model) &&
         make_folder_like(cat(run_directory_, "/.peers/", topic), model);
}

bool PeerDirectory::publish(const std::string& topic, const std::string& key,
                            const std::string& value) const {
  const std::string path = path_of(topic, key);
  return replace_file(path, value) || (errno == ENOENT && make_topic(topic) && replace_file(path, value));
}

void PeerDirectory::retract(const std::string& topic, const std::string& key) const {
  unlink(path_of(topic, key).c_str());
}

std::optional<std::string> PeerDirectory::read(const std::string& topic, const std::string& key) const {
  return read_file(path_of(topic, key));
}

std::vector<std::string> PeerDirectory::keys(const std::string& topic) const {
  std::vector<std::string> names = list_directory(path_of(topic, ""));
  std::erase_if(names, [](const std::string& name) { return name.starts_with('.'); });  // drafts and terms
  std::ranges::sort(names);
  return names;
}

std::map<std::string, std::string> PeerDirectory::collect(const std::string& topic,
                                                          const std::vector<std::string>& keys) const {
  std::map<std::string, std::string> values;
  for (const std::string& key : keys) {
    if (auto value = read(topic, key)) values.emplace(key, std::move(*value));
  }
  return values;
}

// A term that is over stays on the disk, so that no two can both succeed its holder.
PeerDirectory::Election PeerDirectory::elect(const std::string& topic, const std::string& candidate,
                                             const std::function<bool(const std::string&)>& still_counts,
                                             int64_t first_term) const {
  make_topic(topic);
  for (int64_t term = first_term;; ++term) {
    const std::string path = path_of(topic, cat(".term-", term));
    if (take_term(path, candidate)) return {true, term, candidate};
    std::string holder = read_link(path);
    if (holder.empty()) holder = read_file(path).value_or("");
    if (still_counts(holder)) return {false, term, holder};
  }
}

std::optional<int64_t> PeerDirectory::milliseconds_now() const {
  const std::string key = hexadecimal(mix(getpid(), monotonic_nanoseconds()));
  struct stat file {};
  if (!publish("clock", key, "") || stat(path_of("clock", key).c_str(), &file) != 0) return std::nullopt;
  retract("clock", key);
  return file.st_mtim.tv_sec * 1000 + file.st_mtim.tv_nsec / 1'000'000;
}

}  // namespace memvigil
