#include "alert/terminal.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace memvigil {

bool is_terminal(int descriptor) {
  const int saved_errno = errno;
  const bool terminal = isatty(descriptor) == 1;
  errno = saved_errno;
  if (!terminal) return false;
  const char* type = std::getenv("TERM");
  return type == nullptr || std::string_view(type) != "dumb";
}

bool takes_colour(int descriptor) {
  if (!is_terminal(descriptor)) return false;
  const char* refusal = std::getenv("NO_COLOR");
  return refusal == nullptr || *refusal == '\0';
}

}  // namespace memvigil
