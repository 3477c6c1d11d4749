#include "base/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>

#include "base/own_descriptors.h"
#include "base/text.h"
#include "base/thread_id.h"

namespace memvigil {

namespace {

bool is_kernels(const std::string& path) {
  return starts_with_any(path, {"/proc/", "/sys/"}) && !contains(path, "/fd/");
}

// To open a named pipe or a device would wake its writer, take its input or change its state.
bool may_be_read(const std::string& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0) return false;
  errno = EINVAL;
  return S_ISREG(file.st_mode) || S_ISDIR(file.st_mode);
}

std::optional<std::string> read_to_end(const File& file) {
  if (!file) return std::nullopt;
  std::string text(1024, '\0');
  for (size_t used = 0;;) {
    if (used == text.size()) text.resize(used * 4);
    const long count = syscall(SYS_read, file.descriptor(), &text[used], text.size() - used);
    if (count < 0 && errno != EINTR) return std::nullopt;
    if (count > 0) used += count;
    if (count == 0) {
      text.resize(used);
      return text;
    }
  }
}

std::vector<std::string> names_in(const File& directory, size_t enough) {
  std::vector<std::string> names;
  std::vector<char> buffer(16384);
  long size = 0;
  while (names.size() < enough &&
         (size = syscall(SYS_getdents64, directory.descriptor(), buffer.data(), buffer.size())) > 0) {
    for (long at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&buffer[at]);
      const std::string_view name = &buffer[at + offsetof(dirent64, d_name)];
      if (name != "." && name != "..") names.emplace_back(name);
      at += entry->d_reclen;
    }
  }
  return names;
}

}  // namespace

// The raw calls here are no cancellation points: a job's thread must not be cancelled inside malloc.
File::File(const std::string& path, int flags) {
  const bool only_reads = (flags & O_ACCMODE) == O_RDONLY;
  if (only_reads && !is_kernels(path) && !may_be_read(path)) return;
  if (!only_reads || opens_in_place()) {
    descriptor_ = static_cast<int>(syscall(SYS_openat, AT_FDCWD, path.c_str(), flags | O_CLOEXEC, 0666));
  } else if (access(path.c_str(), R_OK) == 0) {
    stand_ins_path_ = path;
  }
}

File::~File() {
  const int error = errno;
  if (descriptor_ >= 0) syscall(SYS_close, descriptor_);
  errno = error;
}

size_t File::read_at(uint64_t offset, void* buffer, size_t size) const {
  long count = 0;
  if (stand_ins_path_.empty()) {
    count = syscall(SYS_pread64, descriptor_, buffer, size, offset);
  } else {
    with_own_descriptors([&] { count = File(stand_ins_path_, O_RDONLY).read_at(offset, buffer, size); });
  }
  return count < 0 ? 0 : count;
}

std::optional<std::string> read_file(const std::string& path) {
  std::optional<std::string> text;
  const auto read = [&] { text = read_to_end(File(path, O_RDONLY)); };
  if (is_kernels(path)) {
    without_taking_a_number(read);
  } else {
    with_own_descriptors(read);
  }
  return text;
}

std::optional<std::string> read_input(const std::string& path) {
  return read_to_end(File(open(path.c_str(), O_RDONLY | O_CLOEXEC)));
}

std::string read_link(const std::string& path) {
  std::string target(PATH_MAX, '\0');
  const ssize_t length = readlink(path.c_str(), target.data(), target.size());
  return target.substr(0, length < 0 ? 0 : length);
}

std::vector<std::string> list_directory(const std::string& path, size_t enough) {
  std::vector<std::string> names;
  without_taking_a_number([&] { names = names_in(File(path, O_RDONLY | O_DIRECTORY), enough); });
  return names;
}

bool copy_safely(void* to, const void* from, size_t size, int own_thread) {
  const iovec local{to, size};
  const iovec remote{const_cast<void*>(from), size};
  // By the thread, since the pid names no memory once the main thread has ended.
  const ssize_t copied = process_vm_readv(own_thread != 0 ? own_thread : own_tid(), &local, 1, &remote, 1, 0);
  if (copied >= 0 || errno != ENOSYS || !has_own_descriptors()) return copied == static_cast<ssize_t>(size);
  // An older gVisor lacks that call.
  const File memory("/proc/self/mem", O_RDONLY);
  return pread(memory.descriptor(), to, size, reinterpret_cast<off_t>(from)) == static_cast<ssize_t>(size);
}

bool write_all(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const long count = syscall(SYS_write, descriptor, text.data(), text.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) text.remove_prefix(count);
  }
  return true;
}

bool write_file(const std::string& path, int flags, std::string_view text) {
  bool is_written = false;
  without_taking_a_number([&] {
    const File file(path, O_WRONLY | flags);
    is_written = file && write_all(file.descriptor(), text);
  });
  return is_written;
}

bool append_file(const std::string& path, std::string_view text) { return write_file(path, O_APPEND, text); }

bool replace_file(const std::string& path, std::string_view text) {
  const std::string_view name = base_name(path);
  const std::string draft = cat(path.substr(0, path.size() - name.size()), '.', name, '.', getpid());
  if (write_file(draft, O_CREAT | O_TRUNC | O_NOFOLLOW, text) &&
      std::rename(draft.c_str(), path.c_str()) == 0)
    return true;
  const int error = errno;
  unlink(draft.c_str());
  errno = error;
  return false;
}

bool make_directories(const std::string& path, unsigned mode) {
  if (mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return true;
  const size_t slash = path.rfind('/');
  if (errno != ENOENT || slash == 0 || slash == std::string::npos) return false;
  return make_directories(path.substr(0, slash), mode) && (mkdir(path.c_str(), mode) == 0 || errno == EEXIST);
}

std::string error_text(int error) {
  std::string buffer(128, '\0');
  return strerror_r(error, buffer.data(), buffer.size());
}

}  // namespace memvigil
