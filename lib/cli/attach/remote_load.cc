#include "cli/attach/remote_load.h"

#include <absl/time/clock.h>
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <csignal>

#include "base/clock.h"
#include "base/text.h"
#include "cli/attach/safe_point.h"
#include "cli/attach/traced_thread.h"

namespace memvigil {
namespace {

using Stop = TracedThread::Stop;

struct GlibcEntries {
  explicit GlibcEntries(const ProcessImage& image) : restorer(find_restorer(image)) {
    const auto find = [&](std::string_view name) { return image.find_symbol(is_part_of_glibc, name); };
    load = find("dlopen");
    do_nothing = find("getpid");
    // Before 2.34, a process without libpthread has one thread, and needs no lock.
    const bool has_locks = find("pthread_mutex_trylock") != 0;
    try_lock = has_locks ? find("pthread_mutex_trylock") : do_nothing;
    unlock = has_locks ? find("pthread_mutex_unlock") : do_nothing;
    loader_state = find("_rtld_global");
  }

  bool is_complete() const { return restorer != 0 && load != 0 && unlock != 0 && loader_state != 0; }

  uint64_t restorer, load, do_nothing, try_lock, unlock, loader_state;
};

// A handler could jump out of the calls. Those of faults and glibc's own must still run.
uint64_t signals_blocked_in_calls() {
  uint64_t blocked = ~uint64_t{0};
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS, __SIGRTMIN, __SIGRTMIN + 1})
    blocked &= ~(uint64_t{1} << (signal - 1));
  return blocked;
}

// Signal frames in the unused part of the stack. Each of the first three starts a call that returns into the
// next, and the last is the thread as it was. So one change of its registers sets it all going.
class CallChain {
 public:
  enum Link : uint8_t { kTryLock, kLoad, kUnlock, kResume };

  CallChain(TracedThread& thread, const GlibcEntries& glibc, const Registers& stopped, std::string vectors,
            const std::string& text)
      : thread_(thread), glibc_(glibc), stopped_(stopped), vectors_(std::move(vectors)) {
    constexpr uint64_t kRedZone = 128;
    text_address_ = stack_pointer(stopped) - kRedZone - text.size();
    link_size_ = kFrameSize + (vectors_.size() | 63) + 1;
  }

  uint64_t text_address() const { return text_address_; }

  bool put(Link link, const Registers& registers, uint64_t blocked) const {
    return thread_.write(frame(link),
                         encode_frame(frame(link), registers, blocked, vectors_, glibc_.restorer));
  }

  bool put_call(Link link, uint64_t function, std::array<uint64_t, 2> arguments) const {
    return put(link, calling(stopped_, function, arguments, frame(link + 1), glibc_.restorer),
               signals_blocked_in_calls());
  }

  bool start() const { return thread_.set_registers(taking(stopped_, frame(kTryLock), glibc_.restorer)); }

  // Stops where the thread is about to take that frame.
  bool follow_to(Link link) const {
    const uint64_t stack = stack_pointer(taking(stopped_, frame(link), glibc_.restorer));
    for (Stop stop = Stop::kAsked; (stop = thread_.run_to_system_call()) != Stop::kLost;) {
      const Registers now = thread_.registers().value_or(Registers());
      if (stop == Stop::kSystemCall && stack_pointer(now) == stack &&
          program_counter(now) - glibc_.restorer < 16)
        return true;
    }
    return false;
  }

 private:
  // The calls' own stack lies below, over the frames that have been taken.
  uint64_t frame(int link) const {
    return (text_address_ & ~uint64_t{63}) - (kResume + 1 - link) * link_size_;
  }

  TracedThread& thread_;
  const GlibcEntries& glibc_;
  Registers stopped_;
  std::string vectors_;
  uint64_t text_address_;
  uint64_t link_size_;
};

// Nothing if this was not the moment.
std::optional<absl::Status> try_load(int pid, const GlibcEntries& glibc, const std::string& library) {
  const std::string usual_blocked_signals = read_blocked_signals(pid);
  TracedThread thread(pid);
  if (!thread)
    return absl::FailedPreconditionError(cat("cannot trace process ", pid, ": ", error_text(errno)));
  const Stop first_stop = thread.interrupt();
  const auto stopped = thread.registers();
  if (!stopped) return absl::FailedPreconditionError(cat("process ", pid, " has ended, or does not stop"));
  thread.set_registers(without_interruption(*stopped));
  if (first_stop != Stop::kAsked) return std::nullopt;

  const ProcessImage image(pid);
  const auto lock = load_lock_at_safe_point(
      {pid, program_counter(*stopped), stack_pointer(*stopped), glibc.loader_state, usual_blocked_signals},
      image);
  const auto blocked = thread.blocked_signals();
  const auto vectors = read_vector_registers(pid);
  if (!lock || !blocked || !vectors) return std::nullopt;
  const Registers resumed = with_wait_begun_anew(*stopped, image);
  const std::string path = library + '\0';
  const CallChain chain(thread, glibc, *stopped, *vectors, path);
  const std::array<uint64_t, 2> load_arguments{chain.text_address(), RTLD_NOW};
  const bool has_started = thread.write(chain.text_address(), path) &&
                           chain.put_call(CallChain::kTryLock, glibc.try_lock, {*lock}) &&
                           chain.put_call(CallChain::kLoad, glibc.do_nothing, load_arguments) &&
                           chain.put_call(CallChain::kUnlock, glibc.unlock, {*lock}) &&
                           chain.put(CallChain::kResume, before_system_call(resumed), *blocked) &&
                           chain.start();
  if (!has_started) return std::nullopt;
  thread.block_signals(signals_blocked_in_calls());  // the last frame undoes it
  if (!chain.follow_to(CallChain::kLoad))
    return absl::FailedPreconditionError(cat("process ", pid, " has ended or been stopped"));

  // To wait for the lock could be to wait for a constructor that needs a lock of this thread's. So the call
  // of dlopen() is filled in only now. Without the lock, the unlocking fails and does nothing.
  const bool loads = (glibc.try_lock == glibc.do_nothing ||
                      image.value_at<pthread_mutex_t>(*lock).__data.__owner == own_pid_of(pid)) &&
                     chain.put_call(CallChain::kLoad, glibc.load, load_arguments);
  if (!chain.follow_to(CallChain::kResume))
    return absl::UnavailableError(cat("process ", pid, " has ended, or has not finished loading memvigil"));
  // The kernel now decides whether the wait is restarted, or a signal that came meanwhile ends it.
  if (thread.interrupt() == Stop::kAsked) thread.set_registers(resumed);
  return loads ? std::optional(absl::OkStatus()) : std::nullopt;
}

}  // namespace

absl::Status load_remotely(int pid, const std::string& library) {
  constexpr double kSecondsForSafePoint = 20;
  const GlibcEntries glibc{ProcessImage(pid)};
  if (!glibc.is_complete())
    return absl::FailedPreconditionError(cat("process ", pid, " has no dlopen(), so no library can join it"));
  for (const double deadline = monotonic_seconds() + kSecondsForSafePoint; monotonic_seconds() < deadline;
       absl::SleepFor(absl::Milliseconds(20))) {
    if (waits_at_unsafe_point(pid)) continue;
    if (auto status = try_load(pid, glibc, library)) return *std::move(status);
  }
  return absl::FailedPreconditionError(
      cat("its main thread never left the C library, as when it waits for a lock. See `memvigil status ", pid,
          '`'));
}

absl::Status try_load_on_own_child() {
  std::array<int, 2> ends{};
  const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
  if (child < 0) return absl::ErrnoToStatus(errno, "cannot start a process");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(ends[1]);
    std::fesetround(FE_UPWARD);
    char nothing = 0;
    _exit(read(ends[0], &nothing, 1) == 0 && std::fegetround() == FE_UPWARD ? 0 : 1);
  }
  std::signal(SIGCHLD, SIG_DFL);
  absl::Status status = load_remotely(child, LIBC_SO);
  for (const int end : ends) close(end);
  if (!status.ok()) kill(child, SIGKILL);
  int ending = -1;
  waitpid(child, &ending, 0);
  if (status.ok() && ending == 0) return status;
  return absl::FailedPreconditionError(
      cat("attach does not work on this system, so the job was left alone. In a trial, ",
          status.ok() ? "the process did not go on as before" : std::string(status.message())));
}

}  // namespace memvigil
