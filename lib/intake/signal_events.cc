#include "intake/signal_events.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>

#include "base/clock.h"
#include "base/fork_reset.h"
#include "runtime/process_state.h"

namespace memvigil {
namespace {

struct SignalSlot {
  std::atomic<int> pid;
  std::atomic<int> signal;  // negative if it was sent
  std::atomic<int64_t> nanoseconds;
};

constinit std::array<SignalSlot, 128> ring{};
constinit std::atomic<size_t> begun = 0;
constinit std::atomic<size_t> written = 0;
constinit size_t taken = 0;
constinit std::atomic<bool> saw_violence = false;

[[gnu::init_priority(ForkReset::kPriority)]] const ForkReset ring_reset([] {
  begun = written = taken = 0;
  saw_violence = false;
});

bool has_sent(int pid, int signal) {
  return std::any_of(
      ring.begin(), ring.begin() + std::min(written.load(), ring.size()),
      [&](const SignalSlot& entry) { return std::abs(entry.pid) == pid && entry.signal == -signal; });
}

}  // namespace

void note_signal(int pid, int signal, bool is_sent) noexcept {
  const bool is_meant_to_end =
      signal == SIGTERM || signal == SIGINT || signal == SIGHUP || is_violent(signal);
  if (is_sent && (!is_meant_to_end || pid == 0 || pid == -1)) return;
  if (!is_sent && is_violent(signal) && !has_sent(pid, signal)) saw_violence = true;
  SignalSlot& entry = ring[begun++ % ring.size()];
  entry.pid = pid;
  entry.signal = is_sent ? -signal : signal;
  entry.nanoseconds = monotonic_nanoseconds();
  ++written;
}

bool has_seen_a_violent_death() noexcept { return saw_violence; }

std::vector<SignalEvent> take_signal_events() {
  std::vector<SignalEvent> events;
  const size_t end = written;
  if (end != begun) return events;  // one is half written
  const double start = monotonic_seconds() - process_age();
  for (taken = std::max(taken, end - std::min(end, ring.size())); taken < end; ++taken) {
    const SignalSlot& entry = ring[taken % ring.size()];
    const int signal = entry.signal;
    events.push_back(
        {entry.pid, std::abs(signal), signal < 0, static_cast<double>(entry.nanoseconds) * 1e-9 - start});
  }
  return events;
}

}  // namespace memvigil
