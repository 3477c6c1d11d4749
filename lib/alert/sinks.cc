#include "alert/sinks.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <syslog.h>
#include <unistd.h>

#include <cerrno>

#include "alert/wording.h"
#include "base/files.h"
#include "base/text.h"

namespace memvigil {
namespace {

constexpr size_t kMaxSyslogBytes = 2048;

int syslog_severity(const Finding& finding) {
  if (!finding.active) return LOG_NOTICE;
  return finding.kind == Kind::kLeak || finding.kind == Kind::kOomForecast ? LOG_WARNING : LOG_ERR;
}

std::string syslog_message(const Finding& finding, const Identity& identity, const std::string& label) {
  std::string message =
      cat('<', LOG_USER | syslog_severity(finding), ">memvigil[", identity.pid, "]: ", name_of(finding.kind),
          finding.active ? ": " : " ended: ", printable(finding.message), " [",
          describe_process(identity, label), ']');
  const std::string details = describe_details(finding);
  for (const std::string_view line : split(details, "\n")) {
    if (message.size() + line.size() > kMaxSyslogBytes) break;
    message += cat(" | ", line);
  }
  return message;
}

}  // namespace

bool append_alert_line(const std::string& path, std::string_view line) {
  make_directories(path.substr(0, path.size() - base_name(path).size()));
  const File file(path, O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK);
  return file && write_all(file.descriptor(), line);
}

// Not through syslog(), which keeps a descriptor, and whose name and facility are the job's to set.
bool send_to_syslog(const std::string& socket_path, const Finding& finding, const Identity& identity,
                    const std::string& label) {
  sockaddr_un address{.sun_family = AF_UNIX};
  errno = ENAMETOOLONG;
  if (socket_path.size() >= sizeof address.sun_path) return false;
  socket_path.copy(address.sun_path, socket_path.size());
  const std::string message = syslog_message(finding, identity, label);
  const int descriptor = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (descriptor < 0) return false;
  const bool sent = sendto(descriptor, message.data(), message.size(), MSG_NOSIGNAL,
                           reinterpret_cast<const sockaddr*>(&address), sizeof address) >= 0;
  const int error = errno;
  close(descriptor);
  errno = error;
  return sent;
}

}  // namespace memvigil
