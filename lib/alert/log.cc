#include "alert/log.h"

#include <fcntl.h>
#include <poll.h>
#include <spdlog/details/null_mutex.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <sys/stat.h>
#include <unistd.h>

#include <sys/syscall.h>
#include <atomic>
#include <climits>

#include "alert/terminal.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "model/finding.h"

namespace memvigil {
namespace {

constinit std::atomic<uint64_t> known_stderr = 0;

uint64_t identify(const struct stat& file) { return mix(mix(1, file.st_dev), file.st_ino); }

uint64_t identify_stderr() {
  struct stat file {};
  return fstat(STDERR_FILENO, &file) == 0 ? identify(file) : 0;
}

// A job that closes stderr may get its number back for a data file or a socket, which must stay clean.
bool stderr_is_a_log() { return known_stderr != 0 && identify_stderr() == known_stderr; }

// The kind of the alert that the lines start with.
std::optional<Kind> alert_kind(std::string_view lines) {
  const auto words = split(lines.substr(0, 40), ":");
  return words.size() > 2 ? enum_named<Kind>(kKindNames, words[1]) : std::nullopt;
}

// A file shows whether its last line is unfinished. A pipe does not, so there an alert always starts anew.
bool may_be_mid_line(bool is_alert) {
  struct stat log {};
  if (fstat(STDERR_FILENO, &log) != 0 || !S_ISREG(log.st_mode)) return is_alert;
  char last = '\n';
  if (log.st_size > 0) File("/proc/thread-self/fd/2", O_RDONLY).read_at(log.st_size - 1, &last, 1);
  return last != '\n';
}

// A progress bar leaves the cursor at its end. On a terminal the bar is erased, and draws itself again below.
std::string dressed_for_stderr(std::string_view lines) {
  const auto kind = alert_kind(lines);
  if (!is_terminal(STDERR_FILENO)) return cat(may_be_mid_line(kind.has_value()) ? "\n" : "", lines);
  if (!kind || !takes_colour(STDERR_FILENO)) return cat(kEraseLine, lines);
  const size_t heading = lines.find(':', lines.find(':') + 1) + 1;
  return cat(kEraseLine, "\x1b[1;31m", lines.substr(0, heading), "\x1b[0m", lines.substr(heading));
}

// Unlike spdlog's own, it takes no stdio lock and gives up on a reader that has stopped reading.
class JobStderrSink : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    constexpr int kPatienceMilliseconds = 1000;
    const std::string dressed = dressed_for_stderr({message.payload.data(), message.payload.size()});
    std::string_view text = dressed;
    pollfd target{STDERR_FILENO, POLLOUT, 0};
    while (!text.empty() && poll(&target, 1, kPatienceMilliseconds) == 1 && stderr_is_a_log()) {
      const std::string_view part = text.substr(0, PIPE_BUF);
      if (!write_all(STDERR_FILENO, part)) return;
      text.remove_prefix(part.size());
    }
  }
  void flush_() override {}
};

}  // namespace

void remember_stderr() { known_stderr = identify_stderr(); }

void write_log(std::string_view lines) {
  // Made anew for each message, which is rare, so that no state has to survive a fork.
  spdlog::logger logger("memvigil", std::make_shared<JobStderrSink>());
  logger.log(spdlog::level::warn, spdlog::string_view_t(lines.data(), lines.size()));
}

ReopenedStderr::ReopenedStderr() {
  constexpr const char* kPath = "/proc/self/fd/2";
  struct stat target {};
  if (stat(kPath, &target) != 0 || identify(target) != known_stderr || S_ISREG(target.st_mode)) return;
  const File file(kPath, O_WRONLY | O_NOCTTY | O_NONBLOCK);
  // The raw call, since the hook would take it for the job's own redirection.
  is_open_ = file && syscall(SYS_dup3, file.descriptor(), STDERR_FILENO, O_CLOEXEC) == STDERR_FILENO;
}

ReopenedStderr::~ReopenedStderr() {
  if (is_open_) close(STDERR_FILENO);
}

std::string warning_line(std::string_view text) { return cat("memvigil: warning: ", printable(text), '\n'); }

}  // namespace memvigil
