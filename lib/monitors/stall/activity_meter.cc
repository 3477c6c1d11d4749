#include "monitors/stall/activity_meter.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/units.h"
#include "probe/pressure.h"
#include "track/sampler.h"
#include "track/tracker.h"

namespace memvigil {
namespace {

// Shares of one core. A loop that polls every 10 ms stays below the first, and a heartbeat below the second.
constexpr double kTrainingThreadShare = 0.04;
constexpr double kHelperShare = 0.1;
constexpr double kProcessShare = 0.15;  // above all the heartbeats of a framework's services
constexpr double kTransferRate = 64 * kKiB;
// Each round of a loop that polls allocates a lock at most, and a batch several tensors.
constexpr size_t kLeastAllocation = 1024;
constexpr size_t kLeastAllocationPerWake = 256;
constexpr double kMostQueuedShare = 0.9;
// Thrashing is major faults, with pressure or little of the limit free; or a disk wait under severe pressure.
constexpr double kThrashingFaultRate = 20;
constexpr double kThrashingPressure = 0.2;
constexpr double kSeverePressure = 0.8;
constexpr int64_t kCrampedFraction = 8;

struct Exertion {
  double cpu_share = 0;
  bool starved = false;  // it has wanted a CPU all along
  bool transferring = false;
  int64_t wakes = 0;
  int64_t major_faults = 0;
};

// A task that is new has done all of its work since the last sample.
Exertion exertion_of(int id, const TaskEffort& now, const std::map<int, TaskEffort>& last, double seconds) {
  const auto found = last.find(id);
  const TaskEffort before = found == last.end() ? TaskEffort() : found->second;
  // Without the time spent queueing for a CPU, the share is much the same however loaded the machine is.
  const double own_seconds = std::clamp(seconds - (now.queued_seconds - before.queued_seconds),
                                        seconds * (1 - kMostQueuedShare), seconds);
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

uint64_t read_stirring() {
  uint64_t hash = LockedTracker()->sites.changes();
  for (const auto& [python, pthread] : list_python_threads()) hash = mix(hash, hash_python_trace(python));
  return hash;
}

}  // namespace

std::optional<double> ActivityMeter::follow_cpu(double now, double patience) {
  const double window = now - cpu_window_start_;
  if (window < std::clamp(patience / 4, 0.5, 5.0)) return computed_at_;
  const double cpu =
      static_cast<double>(nanoseconds_on(CLOCK_PROCESS_CPUTIME_ID) - thread_cpu_nanoseconds()) * 1e-9;
  if (cpu - std::exchange(cpu_before_window_, cpu) >= kProcessShare * window && cpu_window_start_ > 0)
    computed_at_ = now;
  cpu_window_start_ = now;
  return computed_at_;
}

void ActivityMeter::reset() {
  last_.reset();
  major_faults_per_second_ = 0;
}

void ActivityMeter::measure_training_thread(const StepLocation& training_thread, Reading& reading,
                                            ActivitySample& sample) const {
  reading.threads[training_thread.tid] = read_thread_effort(training_thread.tid);
  reading.allocation_countdown = read_allocation_countdown(training_thread.pthread);
  if (!last_) return;
  const Exertion done = exertion_of(training_thread.tid, reading.threads[training_thread.tid], last_->threads,
                                    reading.seconds - last_->seconds);
  sample.computing = done.starved || done.cpu_share >= kTrainingThreadShare;
  sample.producing = done.transferring;
  if (!reading.allocation_countdown || !last_->allocation_countdown) return;
  // A countdown that began again wraps to a large number, as it should.
  const size_t allocated = *last_->allocation_countdown - *reading.allocation_countdown;
  sample.producing |= allocated >= std::max(kLeastAllocation, kLeastAllocationPerWake * done.wakes);
}

// Of a job's hundreds of threads, most have slept since the last sample.
TaskEffort ActivityMeter::read_helper(const OwnThread& thread) const {
  if (last_ && thread.state != 'R') {
    const auto known = last_->threads.find(thread.tid);
    if (known != last_->threads.end() && known->second.cpu_seconds == read_thread_cpu_seconds(thread.tid))
      return known->second;
  }
  return read_thread_effort(thread.tid);
}

void ActivityMeter::measure_helpers(int training_thread, const std::set<int>& held_by_device,
                                    Reading& reading, ActivitySample& sample) {
  for (const OwnThread& thread : list_job_threads()) {
    if (thread.tid != training_thread) reading.threads[thread.tid] = read_helper(thread);
  }
  for (const Descendant& child : find_descendants())
    reading.children[child.pid] = read_process_effort(child.pid);
  if (sample.on_gpu) reading.stirring = read_stirring();
  reading.has_helpers = true;
  if (!last_ || !last_->has_helpers) return;

  const double seconds = reading.seconds - last_->seconds;
  double shared = static_cast<double>(reading.reaped_cpu_ticks - last_->reaped_cpu_ticks) /
                  static_cast<double>(sysconf(_SC_CLK_TCK)) / seconds;
  // NCCL's proxy thread spins for as long as a transfer is pending, and does nothing else.
  const bool only_spin = sample.on_gpu && reading.stirring == last_->stirring;
  for (const auto& [tid, effort] : reading.threads) {
    if (tid == training_thread || held_by_device.contains(tid)) continue;
    const Exertion done = exertion_of(tid, effort, last_->threads, seconds);
    sample.helpers_transferring |= done.transferring;
    if (only_spin) continue;
    shared += done.cpu_share;
    sample.helpers_computing |= done.starved;
  }
  sample.helpers_computing |= shared >= kHelperShare;
  // Children are judged one by one, since the polling of many spare workers adds up.
  for (const auto& [pid, effort] : reading.children) {
    const Exertion done = exertion_of(pid, effort, last_->children, seconds);
    sample.helpers_computing |= done.starved || done.cpu_share >= kHelperShare;
    sample.helpers_transferring |= done.transferring;
    reading.children_major_faults += done.major_faults;
  }
}

// Faults alone may be a mapped data set being read, and pressure alone another job's.
void ActivityMeter::measure_thrashing(const Gauges& gauges, Reading& reading, ActivitySample& sample) {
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
  const bool is_cramped = budget && budget->headroom() < budget->limit.bytes / kCrampedFraction;
  sample.thrashing = (faults >= kThrashingFaultRate && (pressure >= kThrashingPressure || is_cramped)) ||
                     (sample.wait == Wait::kDisk && pressure >= kSeverePressure);
}

void ActivityMeter::measure(const StepLocation& training_thread, const Gauges& gauges,
                            const std::set<int>& held_by_device, ActivitySample& sample) {
  const ProcessStat own = read_process_stat(getpid()).value_or(ProcessStat());
  Reading reading{
      .seconds = sample.seconds, .major_faults = own.major_faults, .reaped_cpu_ticks = own.reaped_cpu_ticks};
  measure_training_thread(training_thread, reading, sample);
  // In a long step, which is the usual reason for a sample, the training thread's own work settles it.
  const bool is_settled =
      sample.wait == Wait::kRunning && (!last_ || (sample.computing && !sample.on_gpu) || sample.producing);
  if (!is_settled) measure_helpers(training_thread.tid, held_by_device, reading, sample);
  measure_thrashing(gauges, reading, sample);
  last_ = std::move(reading);
}

}  // namespace memvigil
