#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// File access by plain system calls: stdio and opendir would allocate on the job's heap. Any thread may call
// these, and none uses the job's descriptor table.
namespace memvigil {

// On a thread of the job's, a file for reading has no descriptor: a stand-in opens it for each read. Open
// any other within with_own_descriptors().
class File {
 public:
  File(const std::string& path, int flags);
  explicit File(int descriptor) : descriptor_(descriptor) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  explicit operator bool() const { return descriptor_ >= 0 || !stand_ins_path_.empty(); }
  int descriptor() const { return descriptor_; }
  size_t read_at(uint64_t offset, void* buffer, size_t size) const;

 private:
  int descriptor_ = -1;
  std::string stand_ins_path_;
};

// Opens no named pipe and no device.
std::optional<std::string> read_file(const std::string& path);
// For the command: a file that the user has named, which may be a pipe.
std::optional<std::string> read_input(const std::string& path);
std::string read_link(const std::string& path);
// It stops reading once it has `enough` names.
std::vector<std::string> list_directory(const std::string& path, size_t enough = SIZE_MAX);

// Reads this process's own memory through the kernel, so that a bad address fails and does not crash.
// A caller that makes many copies can give its thread's id, which saves a system call each time.
bool copy_safely(void* to, const void* from, size_t size, int own_thread = 0);

// These return false with errno set.
bool write_all(int descriptor, std::string_view text);
bool write_file(const std::string& path, int flags, std::string_view text);
bool append_file(const std::string& path, std::string_view text);
bool replace_file(const std::string& path, std::string_view text);  // atomically
bool make_directories(const std::string& path, unsigned mode = 0777);

std::string error_text(int error);

}  // namespace memvigil
