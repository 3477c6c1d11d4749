#include "alert/log.h"

#include <fcntl.h>
#include <poll.h>
#include <spdlog/details/null_mutex.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "alert/starter.h"
#include "alert/terminal.h"
#include "base/files.h"
#include "base/own_descriptors.h"
#include "base/text.h"
#include "base/thread_id.h"
#include "model/finding.h"

namespace memvigil {
namespace {

// The kind of the alert that the lines start with.
std::optional<Kind> alert_kind(std::string_view lines) {
  const auto words = split(lines.substr(0, 40), ":");
  return words.size() > 2 ? enum_named<Kind>(kKindNames, words[1]) : std::nullopt;
}

// A file shows whether its last line is unfinished. A pipe does not, so there an alert always starts anew.
bool may_be_mid_line(int descriptor, bool is_alert) {
  struct stat log {};
  if (fstat(descriptor, &log) != 0 || !S_ISREG(log.st_mode)) return is_alert;
  char last = '\n';
  if (log.st_size > 0)
    File(cat("/proc/", own_tid(), "/fd/", descriptor), O_RDONLY).read_at(log.st_size - 1, &last, 1);
  return last != '\n';
}

// A progress bar leaves the cursor at its end. On a terminal the bar is erased, and draws itself again below.
std::string dressed_for(int descriptor, std::string_view lines) {
  const auto kind = alert_kind(lines);
  if (!is_terminal(descriptor)) return cat(may_be_mid_line(descriptor, kind.has_value()) ? "\n" : "", lines);
  if (!kind || !takes_colour(descriptor)) return cat(kEraseLine, lines);
  const size_t heading = lines.find(':', lines.find(':') + 1) + 1;
  return cat(kEraseLine, "\x1b[1;31m", lines.substr(0, heading), "\x1b[0m", lines.substr(heading));
}

// It takes no stdio lock, and gives up on a reader that has stopped reading. False if the descriptor no
// longer holds that file.
bool write_if_same(int descriptor, uint64_t identity, std::string_view lines) {
  constexpr int kPatienceMilliseconds = 1000;
  if (identify_descriptor(descriptor) != identity) return false;
  const std::string dressed = lines.empty() ? "" : dressed_for(descriptor, lines);
  pollfd target{descriptor, POLLOUT, 0};
  for (std::string_view text = dressed; !text.empty() && poll(&target, 1, kPatienceMilliseconds) == 1;) {
    const std::string_view part = text.substr(0, PIPE_BUF);
    if (!write_all(descriptor, part)) break;
    text.remove_prefix(part.size());
  }
  return true;
}

// A true copy needs the right to trace its holder. Opened again, a socket fails, and in a file the holder
// may write over our lines: that is only better than nothing.
int borrow(const HeldFile& held) {
  constexpr long kOpenProcess = 434;
  constexpr long kGetDescriptor = 438;
  const File process(static_cast<int>(syscall(kOpenProcess, held.holder, 0)));
  const long copy = syscall(kGetDescriptor, process.descriptor(), held.number, 0);
  if (copy >= 0) return static_cast<int>(copy);
  const std::string path = cat("/proc/", held.holder, "/fd/", held.number);
  struct stat file {};
  if (stat(path.c_str(), &file) != 0 || (held.is_own && S_ISREG(file.st_mode))) return -1;
  constexpr int kFlags = O_WRONLY | O_APPEND | O_NOCTTY | O_NONBLOCK | O_CLOEXEC;
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path.c_str(), kFlags));
}

// Through a copy, so that no other thread can put another file there meanwhile.
bool write_to(const HeldFile& held, std::string_view lines) {
  bool is_written = false;
  const auto write = [&](int descriptor) { is_written = write_if_same(descriptor, held.identity, lines); };
  if (!held.is_own || has_own_descriptors()) {
    with_own_descriptors([&] { write(File(borrow(held)).descriptor()); });
  } else if (is_only_thread()) {
    write(held.number);
  } else {
    with_own_descriptors([&] { write(held.number); }, held.number);
  }
  return is_written;
}

// No lines only try the way. False if a thread with the job's descriptors would fare better.
bool deliver(std::string_view lines) {
  if (const auto own = own_stderr_if_read(); own && write_to(*own, lines)) return true;
  bool is_sent = false;
  without_taking_a_number([&] { is_sent = send_to_launcher(lines); });
  if (is_sent) return true;
  // The job may move its descriptors about while they are searched.
  constexpr int kAttempts = 5;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const auto held = find_starters_stderr();
    if (held && (write_to(*held, lines) || !held->is_own)) return true;
    if (held && has_own_descriptors()) return false;
  }
  return true;
}

class StarterSink : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    deliver({message.payload.data(), message.payload.size()});
  }
  void flush_() override {}
};

}  // namespace

void write_log(std::string_view lines) {
  // Made anew for each message, which is rare, so that no state has to survive a fork.
  spdlog::logger logger("memvigil", std::make_shared<StarterSink>());
  logger.log(spdlog::level::warn, spdlog::string_view_t(lines.data(), lines.size()));
}

bool can_write_log() { return !has_own_descriptors() || deliver(""); }

std::string warning_line(std::string_view text) { return cat("memvigil: warning: ", printable(text), '\n'); }

}  // namespace memvigil
