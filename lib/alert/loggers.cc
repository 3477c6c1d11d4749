#include "alert/loggers.h"

#include <fcntl.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <syslog.h>

#include <cerrno>

#include "base/files.h"
#include "base/own_descriptors.h"
#include "base/text.h"

namespace memvigil {
namespace {

using WriteLine = bool (*)(const std::string& path, spdlog::level::level_enum level, std::string_view line);

// spdlog's file sinks go through stdio, which needs the job's heap just when that is spent. Its syslog sink
// would replace the job's own openlog() settings, and knows one socket only.
class PathSink : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  PathSink(std::string path, WriteLine write) : path_(std::move(path)), write_(write) {}

 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    if (write_(path_, message.level, {line.data(), line.size()})) return;
    const int error = errno;
    throw spdlog::spdlog_ex(cat("cannot write to ", path_, ": ", error_text(error)));
  }
  void flush_() override {}

 private:
  std::string path_;
  WriteLine write_;
};

bool append_line(const std::string& path, spdlog::level::level_enum /*level*/, std::string_view line) {
  make_directories(path.substr(0, path.size() - base_name(path).size()));
  bool is_written = false;
  // It may be the job's own log.
  with_own_descriptors(
      [&] { is_written = write_file(path, O_APPEND | O_CREAT | O_NONBLOCK | O_NOCTTY, line); });
  return is_written;
}

bool send_datagram(const std::string& path, spdlog::level::level_enum level, std::string_view line) {
  sockaddr_un address{.sun_family = AF_UNIX};
  errno = ENAMETOOLONG;
  if (path.size() >= sizeof address.sun_path) return false;
  path.copy(address.sun_path, path.size());
  const int severity = level == spdlog::level::err    ? LOG_ERR
                       : level == spdlog::level::warn ? LOG_WARNING
                                                      : LOG_NOTICE;
  const std::string message = cat('<', LOG_USER | severity, '>', trim(line));
  bool is_sent = false;
  without_taking_a_number([&] {
    const File sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    is_sent = sender && sendto(sender.descriptor(), message.data(), message.size(), MSG_NOSIGNAL,
                               reinterpret_cast<const sockaddr*>(&address), sizeof address) >= 0;
  });
  return is_sent;
}

std::shared_ptr<spdlog::logger> make_logger(const std::string& path, WriteLine write, const char* pattern,
                                            const AlertLogger::OnError& on_error) {
  auto logger = std::make_shared<spdlog::logger>("memvigil", std::make_shared<PathSink>(path, write));
  logger->set_pattern(pattern, spdlog::pattern_time_type::utc);
  logger->set_error_handler(on_error);
  return logger;
}

}  // namespace

AlertLogger AlertLogger::to_file(const std::string& path, const OnError& on_error) {
  AlertLogger made;
  made.logger_ = make_logger(path, append_line, "%v", on_error);
  return made;
}

AlertLogger AlertLogger::to_syslog(const std::string& socket_path, const OnError& on_error) {
  AlertLogger made;
  made.logger_ = make_logger(socket_path, send_datagram, "%n[%P]: %v", on_error);
  return made;
}

void AlertLogger::log(const Finding& finding, const std::string& line) const {
  const bool is_warning = finding.kind == Kind::kLeak || finding.kind == Kind::kOomForecast;
  const auto level = !finding.active ? spdlog::level::info
                     : is_warning    ? spdlog::level::warn
                                     : spdlog::level::err;
  logger_->log(level, spdlog::string_view_t(line));
}

}  // namespace memvigil
