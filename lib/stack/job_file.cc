#include "stack/job_file.h"

#include <fcntl.h>

#include "base/text.h"

namespace memvigil {

File open_job_file(const std::string& path, struct stat* status) {
  struct stat file {};
  // These name other files on memvigil's threads than they did on the job's.
  if (starts_with_any(path, {"/dev/fd/", "/dev/std", "/proc/"}) || stat(path.c_str(), &file) != 0 ||
      !S_ISREG(file.st_mode))
    return File(-1);
  if (status != nullptr) *status = file;
  return {path, O_RDONLY | O_NONBLOCK | O_NOCTTY};
}

}  // namespace memvigil
