#include "watch/host_events.h"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <atomic>
#include <bit>

#include "base/clock.h"
#include "base/units.h"
#include "probe/limits.h"
#include "track/sampler.h"
#include "track/tracker.h"
#include "watch/process_state.h"
#include "watch/watcher.h"

namespace memvigil {
namespace {

// Every `sh` and `ls` under a job has the library too. Those that stay young and small read no limit,
// start no thread and write no file.
constexpr double kAgeWorthWatching = 1.5;
constexpr int64_t kSizeWorthChecking = 32 * kMiB;

constinit std::atomic<int64_t> known_host_limit = 0;
constinit std::atomic<int64_t> burst_level = kSizeWorthChecking;
constinit std::atomic<int64_t> dangerous_block = 0;
constinit std::atomic<int64_t> rlimit_check_due = 0;
constinit std::atomic<bool> can_fail = false;

Limit read_host_limit() {
  const auto budgets = read_host_budgets(find_own_memory_cgroups(), {}, settings().limit);
  Limit limit = smallest(budgets).value_or(Limit{INT64_MAX, "address space"});
  known_host_limit = limit.bytes;
  fit_sampler_to_limit(std::min(limit.bytes, settings().cap.value_or(INT64_MAX)));
  if (overcommit_is_strict()) can_fail = true;
  return limit;
}

int64_t host_limit() { return known_host_limit == 0 ? read_host_limit().bytes : known_host_limit.load(); }

bool report_if_oversized(size_t size) { return report_if_beyond_host(Domain::host(), size); }

bool report_if_over_cap(size_t size) {
  const std::optional<int64_t> cap = settings().cap;
  if (!cap || size <= static_cast<size_t>(*cap)) return false;
  report_oversized(Domain::host(), size, {*cap, "--cap"});
  return true;
}

void check_rlimits(int64_t weight) {
  constexpr int64_t kBytesBetweenChecks = 16 * kMiB;
  if (can_fail.load(std::memory_order_relaxed) || (rlimit_check_due -= weight) > 0) return;
  rlimit_check_due = kBytesBetweenChecks;
  if (smallest_memory_rlimit()) can_fail = true;
}

// Filling this one block may be the end, so it is on the disk before the job gets it.
void record_before_use() {
  if (!owns_process_state() || !is_interposed()) return;
  Watcher::instance().start();
  Watcher::instance().borrow([](Watcher& locked) { locked.write_through(0.5); });
}

void handle_burst(int64_t live, int64_t block) {
  if (Watcher::if_made() == nullptr) {
    const int64_t limit = host_limit();
    dangerous_block = limit / 4;
    if (live < limit / 8) {
      burst_level = limit / 8;
      return;
    }
  }
  burst_level = INT64_MAX;  // until the sites have been recorded
  Watcher& watcher = Watcher::instance();
  watcher.start();
  if (block < dangerous_block) return watcher.note_burst();
  record_before_use();
}

// Captures the caller's stack, and lets `keep` store a block under its site.
template <typename Keep>
void track_block(Domain domain, Origin origin, int64_t weight, Keep keep) {
  const StackSample stack;
  int64_t live = 0;
  {
    const LockedTracker tracker;
    keep(tracker, tracker->sites.find_site(stack, domain, origin));
    live = tracker->sites.live_bytes(Domain::host());
  }
  check_rlimits(weight);
  // Behind an allocator of the program's own, this may be a call from within it, with its locks held.
  if (!is_interposed()) return;
  if (live > burst_level.load(std::memory_order_relaxed)) handle_burst(live, weight);
  if (process_age() >= kAgeWorthWatching) Watcher::instance().start();
}

int64_t whole_pages(size_t size) {
  const size_t page = getpagesize();
  return static_cast<int64_t>((size + page - 1) / page * page);
}

bool commits_memory(const MapRequest& request) {
  return (request.flags & MAP_ANONYMOUS) != 0 && (request.protection & PROT_WRITE) != 0 &&
         (request.flags & (MAP_NORESERVE | MAP_HUGETLB)) == 0;
}

std::optional<Domain> domain_of(const MapRequest& request) {
  if ((request.protection & PROT_WRITE) == 0) return std::nullopt;
  // A shared anonymous mapping is Python's default, and takes nothing from /dev/shm.
  if ((request.flags & MAP_ANONYMOUS) != 0) return Domain::host();
  struct statfs file_system {};
  struct stat file {};
  // /dev is a tmpfs too, and a GPU driver maps gigabytes of its devices.
  const bool in_memory =
      (request.flags & MAP_SHARED) != 0 && fstatfs(request.descriptor, &file_system) == 0 &&
      file_system.f_type == TMPFS_MAGIC && fstat(request.descriptor, &file) == 0 && S_ISREG(file.st_mode);
  return in_memory ? std::optional(Domain::shm()) : std::nullopt;
}

// A page that does not fit is a SIGBUS, when it is first touched.
bool may_fill_file_system(const MapRequest& request) {
  struct statfs file_system {};
  struct stat file {};
  return fstatfs(request.descriptor, &file_system) == 0 && file_system.f_blocks > 0 &&
         fstat(request.descriptor, &file) == 0 &&
         request.size > file_system.f_bavail * file_system.f_bsize + file.st_blocks * S_BLKSIZE;
}

// CPython takes its small objects from private mappings of 256 KiB, or of 1 MiB from 3.10 on.
bool is_python_arena(const MapRequest& request) {
  const bool arena_size = request.size == 256 * kKiB || request.size == kMiB;
  return arena_size && request.from_interpreter && request.flags == (MAP_PRIVATE | MAP_ANONYMOUS);
}

}  // namespace

bool report_if_beyond_host(Domain domain, size_t size) {
  if (size < static_cast<size_t>(std::min(settings().limit.value_or(INT64_MAX), kSizeWorthChecking)))
    return false;
  const auto exceeds = [&](int64_t limit) { return size > static_cast<size_t>(limit); };
  // The job may set an rlimit at any time, and a limit may have been raised since it was read.
  if (!exceeds(host_limit()) && !exceeds(smallest_memory_rlimit().value_or(INT64_MAX))) return false;
  const Limit limit = read_host_limit();
  if (exceeds(limit.bytes)) report_oversized(domain, size, limit);
  return exceeds(limit.bytes);
}

HeapRequest before_allocation(size_t size) noexcept {
  HeapRequest request{size};
  if (inside_memvigil) {
    pass_over_sample(size);
    return request;
  }
  const int saved_errno = errno;
  request.weight = take_sample(size);
  errno = saved_errno;
  guarded([&] {
    request.refused = report_if_over_cap(size);
    request.reported = request.refused || report_if_oversized(size);
  });
  return request;
}

void after_allocation(const HeapRequest& request, const void* block) noexcept {
  if (block == nullptr) {
    if (!request.reported) guarded([&] { report_failed(Domain::host(), request.size); });
    return;
  }
  if (request.weight == 0) return;
  guarded([&] {
    const int64_t start = monotonic_nanoseconds();
    track_block(Domain::host(), Origin::kHeap, request.weight,
                [&](const LockedTracker& tracker, SiteHandle site) {
                  const Charge charge{site, static_cast<int64_t>(request.size), request.weight};
                  tracker->sites.add(charge);
                  tracker->heap.insert(block, charge);
                });
    account_sample(start, monotonic_nanoseconds());
  });
}

void before_free(const void* block) noexcept {
  if (!is_sampled(block)) return;
  guarded([&] {
    const LockedTracker tracker;
    if (const auto charge = tracker->heap.take(block)) tracker->sites.remove(*charge);
  });
}

std::optional<Charge> before_resize(const void* block) noexcept {
  std::optional<Charge> charge;
  if (is_sampled(block)) guarded([&] { charge = LockedTracker()->heap.take(block); });
  return charge;
}

void after_resize(const void* block, const Charge& charge, bool still_live) noexcept {
  guarded([&] {
    const LockedTracker tracker;
    if (still_live) return tracker->heap.insert(block, charge);
    tracker->sites.remove(charge);
  });
}

bool small_requests_can_fail() noexcept { return can_fail.load(std::memory_order_relaxed); }

bool refuses_map(const MapRequest& request) noexcept {
  bool refused = false;
  if (commits_memory(request)) guarded([&] { refused = report_if_over_cap(request.size); });
  return refused;
}

bool before_map(const MapRequest& request) noexcept {
  bool reported = false;
  if (commits_memory(request)) guarded([&] { reported = report_if_oversized(request.size); });
  return reported;
}

void after_map(const MapRequest& request, const void* result, bool reported) noexcept {
  const bool ran_out = errno == ENOMEM;
  guarded([&] {
    if (result == MAP_FAILED) {
      if (ran_out && !reported && commits_memory(request)) report_failed(Domain::host(), request.size);
      return;
    }
    const auto start = std::bit_cast<uintptr_t>(result);
    const int64_t size = whole_pages(request.size);
    const auto domain = domain_of(request);
    if (!domain) {
      if ((request.flags & MAP_FIXED) != 0) LockedTracker()->mappings.remove(start, size);
      return;
    }
    // A reservation counts for nothing, but is kept so that pages touched later have a line.
    const int64_t weight = (request.flags & MAP_NORESERVE) != 0 ? 0 : size;
    track_block(*domain, is_python_arena(request) ? Origin::kPythonArena : Origin::kMapping, weight,
                [&](const LockedTracker& tracker, SiteHandle site) {
                  tracker->mappings.add(start, {site, size, weight});
                });
    if (*domain == Domain::shm() && may_fill_file_system(request)) record_before_use();
  });
}

void before_unmap(const void* start, size_t size) noexcept {
  const auto address = std::bit_cast<uintptr_t>(start);
  if (address % getpagesize() == 0)
    guarded([&] { LockedTracker()->mappings.remove(address, whole_pages(size)); });
}

std::optional<Charge> before_remap(const void* start, size_t size, size_t new_size) noexcept {
  std::optional<Charge> held;
  guarded([&] {
    {
      const LockedTracker tracker;
      const auto mapping = tracker->mappings.find(std::bit_cast<uintptr_t>(start));
      if (!mapping) return;
      // A second charge keeps the site, and its floor, while the range is in no one's books.
      held = {mapping->site, whole_pages(size), mapping->weight == 0 ? 0 : whole_pages(size)};
      tracker->sites.add(*held);
      tracker->mappings.remove(std::bit_cast<uintptr_t>(start), held->size);
    }
    if (held->weight > 0 && new_size > size) report_if_oversized(new_size);
  });
  return held;
}

void after_remap(const Charge& charge, const void* start, size_t size) noexcept {
  guarded([&] {
    const LockedTracker tracker;
    const int64_t bytes = whole_pages(size);
    tracker->mappings.add(std::bit_cast<uintptr_t>(start),
                          {charge.site, bytes, charge.weight == 0 ? 0 : bytes});
    tracker->sites.remove(charge);
  });
}

void set_burst_alarm(int64_t recorded_high, int64_t headroom) {
  const int64_t margin = std::max(headroom / 4, 8 * kMiB);
  burst_level = recorded_high + margin;
  dangerous_block = margin;
}

void reset_burst_alarm() {
  const int64_t inherited = LockedTracker()->sites.live_bytes(Domain::host());
  burst_level = inherited + std::max(dangerous_block.load(), kSizeWorthChecking);
}

}  // namespace memvigil
