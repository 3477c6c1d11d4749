#include "runtime/hang_watch.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/arena.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/thread_id.h"
#include "probe/proc.h"

namespace memvigil {

double HangWatch::Task::age() const {
  const double began = began_at;
  return began == 0 ? 0 : monotonic_seconds() - began;
}

char HangWatch::Task::state() const {
  const int id = tid;
  const auto stat = read_stat_in(cat("/proc/", id, "/task/", id));
  return stat ? stat->state : '\0';
}

bool HangWatch::Task::is_blocked() const {
  const char now = state();
  return now == 'S' || now == 'D';
}

// A forked child finds its parent's here.
HangWatch::Task*& HangWatch::latest_of(Disk disk) {
  static constinit std::array<Task*, static_cast<size_t>(Disk::kCount)> latest{};
  return latest.at(static_cast<size_t>(disk));
}

HangWatch::HangWatch(Disk disk) {
  void* page =
      arena::map_unhooked(nullptr, sizeof(Task), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return;
  own_ = static_cast<Task*>(page);  // untouched, it takes no memory
  parents_ = std::exchange(latest_of(disk), own_);
}

bool HangWatch::may_begin() {
  constexpr useconds_t kNapMicroseconds = 5000;
  const Task* parents = parents_;
  const double began = parents == nullptr ? 0 : parents->began_at.load();
  if (began == 0) return true;
  if (parents->state() == '\0') parents_ = nullptr;
  for (; parents->began_at == began && parents->is_blocked(); usleep(kNapMicroseconds)) {
    if (parents->age() > kPatience) return false;
  }
  return true;
}

void HangWatch::begin() {
  own_->tid = own_tid();
  own_->began_at = monotonic_seconds();
}

bool HangWatch::hangs(double patience) const {
  const Task* parents = parents_;
  return (own_->age() > patience && own_->state() != 'R') ||
         (parents != nullptr && parents->age() > patience && parents->is_blocked());
}

bool HangWatch::is_overdue() const {
  const Task* parents = parents_;
  return own_->age() > kPatience || (parents != nullptr && parents->age() > kPatience);
}

bool HangWatch::holds_up(int tid) const { return own_->tid == tid && own_->age() > kPatience; }

void HangWatch::note_wait(double seconds) {
  double began = own_->began_at;
  if (began != 0 && own_->state() == 'R')
    own_->began_at.compare_exchange_strong(began, std::min(began + seconds, monotonic_seconds()));
}

}  // namespace memvigil
