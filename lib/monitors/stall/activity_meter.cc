#include "monitors/stall/activity_meter.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "base/files.h"
#include "base/units.h"
#include "probe/pressure.h"
#include "track/sampler.h"

namespace memvigil {
namespace {

// Shares of one core. A loop that polls every 10 ms stays below the first, and a heartbeat below the second.
constexpr double kDriverShare = 0.04;
constexpr double kHelperShare = 0.1;
constexpr double kTransferRate = 64 * kKiB;
// Each round of a loop that polls allocates a lock at most, and a batch several tensors.
constexpr size_t kLeastAllocation = 1024;
constexpr size_t kLeastAllocationPerWake = 256;

struct Exertion {
  double cpu_share = 0;
  bool starved = false;  // it has wanted a CPU all along
  bool transferring = false;
  int64_t wakes = 0;
  int64_t major_faults = 0;
};

// A task that is new has done all of its work since the last look.
Exertion exertion_of(int id, const TaskEffort& now, const std::map<int, TaskEffort>& last, double seconds) {
  const auto found = last.find(id);
  const TaskEffort before = found == last.end() ? TaskEffort() : found->second;
  // Without the time spent queueing for a CPU, the share is much the same however loaded the machine is.
  const double own_seconds =
      std::clamp(seconds - (now.queued_seconds - before.queued_seconds), seconds / 10, seconds);
  return {(now.cpu_seconds - before.cpu_seconds) / own_seconds,
          now.runnable && before.runnable && now.wakes == before.wakes,
          static_cast<double>(now.io_bytes - before.io_bytes) / seconds >= kTransferRate,
          now.wakes - before.wakes, now.major_faults - before.major_faults};
}

// The sampler counts every thread's allocations anyway, at the same offset from each thread's descriptor.
std::optional<size_t> read_allocation_countdown(uintptr_t pthread) {
  const uintptr_t address = pthread + (std::bit_cast<uintptr_t>(&bytes_until_sample) - pthread_self());
  size_t countdown = 0;
  if (!copy_safely(&countdown, std::bit_cast<const void*>(address), sizeof countdown)) return std::nullopt;
  return countdown;
}

}  // namespace

void ActivityMeter::reset() {
  last_.reset();
  major_faults_per_second_ = 0;
}

void ActivityMeter::measure_driver(const StepLocation& driver, Reading& reading, ActivitySample& look) const {
  reading.threads[driver.tid] = read_thread_effort(driver.tid);
  reading.allocation_countdown = read_allocation_countdown(driver.pthread);
  if (!last_) return;
  const Exertion done =
      exertion_of(driver.tid, reading.threads[driver.tid], last_->threads, reading.seconds - last_->seconds);
  look.computing = done.starved || done.cpu_share >= kDriverShare;
  look.producing = done.transferring;
  if (!reading.allocation_countdown || !last_->allocation_countdown) return;
  // A countdown that began again wraps to a large number, as it should.
  const size_t allocated = *last_->allocation_countdown - *reading.allocation_countdown;
  look.producing |= allocated >= std::max(kLeastAllocation, kLeastAllocationPerWake * done.wakes);
}

// Of a job's hundreds of threads, most have slept since the last look.
TaskEffort ActivityMeter::read_helper(const OwnThread& thread) const {
  if (last_ && thread.state != 'R') {
    const auto known = last_->threads.find(thread.tid);
    if (known != last_->threads.end() && known->second.cpu_seconds == read_thread_cpu_seconds(thread.tid))
      return known->second;
  }
  return read_thread_effort(thread.tid);
}

void ActivityMeter::measure_helpers(int driver, Reading& reading, ActivitySample& look) {
  for (const OwnThread& thread : list_job_threads()) {
    if (thread.tid != driver) reading.threads[thread.tid] = read_helper(thread);
  }
  for (const Descendant& child : find_descendants())
    reading.children[child.pid] = read_process_effort(child.pid);
  reading.has_helpers = true;
  if (!last_ || !last_->has_helpers) return;

  const double seconds = reading.seconds - last_->seconds;
  double shared = static_cast<double>(reading.reaped_cpu_ticks - last_->reaped_cpu_ticks) /
                  static_cast<double>(sysconf(_SC_CLK_TCK)) / seconds;
  for (const auto& [tid, effort] : reading.threads) {
    if (tid == driver) continue;
    const Exertion done = exertion_of(tid, effort, last_->threads, seconds);
    shared += done.cpu_share;
    look.helpers_computing |= done.starved;
    look.helpers_transferring |= done.transferring;
  }
  look.helpers_computing |= shared >= kHelperShare;
  // Children are judged one by one, since the polling of many spare workers adds up.
  for (const auto& [pid, effort] : reading.children) {
    const Exertion done = exertion_of(pid, effort, last_->children, seconds);
    look.helpers_computing |= done.starved || done.cpu_share >= kHelperShare;
    look.helpers_transferring |= done.transferring;
    reading.children_major_faults += done.major_faults;
  }
}

// Faults alone may be a mapped data set being read, and pressure alone another job's.
void ActivityMeter::measure_thrashing(const Gauges& gauges, Reading& reading, ActivitySample& look) {
  reading.pressure = read_memory_pressure(gauges.cgroups());
  if (!last_) return;
  const double seconds = reading.seconds - last_->seconds;
  const double faults =
      static_cast<double>(reading.major_faults - last_->major_faults + reading.children_major_faults) /
      seconds;
  major_faults_per_second_ = faults;
  const double pressure =
      reading.pressure && last_->pressure ? (*reading.pressure - *last_->pressure) / seconds : 0;
  // A whole host's pressure is an average over its cores, and hides one small cgroup's.
  const auto budget = gauges.tightest_budget(Domain::host());
  const bool is_cramped = budget && budget->headroom() < budget->limit.bytes / 8;
  look.thrashing =
      (faults >= 20 && (pressure >= 0.2 || is_cramped)) || (look.wait == Wait::kDisk && pressure >= 0.8);
}

void ActivityMeter::measure(const StepLocation& driver, const Gauges& gauges, ActivitySample& look) {
  const ProcessStat own = read_process_stat(getpid()).value_or(ProcessStat());
  Reading reading{
      .seconds = look.seconds, .major_faults = own.major_faults, .reaped_cpu_ticks = own.reaped_cpu_ticks};
  measure_driver(driver, reading, look);
  // In a long step, which is the usual reason to look, the driver's own work settles it.
  const bool is_settled =
      look.wait == Wait::kRunning && (!last_ || (look.computing && !look.on_gpu) || look.producing);
  if (!is_settled) measure_helpers(driver.tid, reading, look);
  measure_thrashing(gauges, reading, look);
  last_ = std::move(reading);
}

}  // namespace memvigil
