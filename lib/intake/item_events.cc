#include "intake/item_events.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "base/clock.h"
#include "base/files.h"
#include "base/fork_reset.h"
#include "base/hash.h"
#include "probe/tasks.h"
#include "runtime/process_state.h"
#include "stack/code_range.h"
#include "track/tracker.h"

namespace memvigil {

constinit std::array<std::atomic<bool>, 2> item_recording{};

namespace {

constexpr size_t kMostItems = 4096;
constexpr int64_t kTimeOverCost = 100;  // so stacks take 1% of one core at most
constexpr int64_t kMostDebt = 1'000'000'000;

// Use it under the tracker's lock.
struct MadeItems {
  SiteTable sites;
  std::map<std::pair<Domain, uintptr_t>, MadeItem> by_number;
};

constinit MadeItems* made_items = nullptr;
constinit std::atomic<int64_t> paid_until = 0;

[[gnu::init_priority(ForkReset::kPriority)]] const ForkReset item_events_reset([] {
  for (auto& recording : item_recording) recording = false;
  made_items = nullptr;
});

// By lot and not by turn, or the call that follows a burst of others would always be left out.
bool can_afford_stack(int64_t now) {
  auto random = static_cast<uint64_t>(now);
  return next_uniform(random) * kMostDebt > static_cast<double>(paid_until.load() - now);
}

// A signal handler may have little stack, and may have interrupted Python as it changed its frames.
bool may_take_stack() {
  stack_t alternate{};
  if (!owns_process_state() || sigaltstack(nullptr, &alternate) != 0 ||
      (alternate.ss_flags & SS_ONSTACK) != 0)
    return false;
  NativeTrace trace;
  capture_native_trace(trace);
  return !interrupts_glibc(trace.frames(), system_code());
}

void keep(Domain domain, uintptr_t number, uint64_t identity) {
  const StackSample stack;
  const LockedTracker lock;
  if (made_items == nullptr) made_items = new MadeItems;
  if (made_items->by_number.size() == kMostItems) *made_items = {};
  SiteTable& sites = made_items->sites;
  const SiteHandle site = sites.find_site(stack, domain, Origin::kHeap);
  sites.add({site, 1, 1});
  const auto [item, is_new] = made_items->by_number.try_emplace({domain, number});
  if (!is_new) sites.remove({item->second.site, 1, 1});
  item->second = {number, identity, process_age(), site, sites.line_of(site)};
}

void forget(Domain domain, uintptr_t number) {
  const LockedTracker lock;
  if (made_items == nullptr) return;
  if (const auto item = made_items->by_number.extract({domain, number}))
    made_items->sites.remove({item.mapped().site, 1, 1});
}

template <typename Record>
void within_budget(Record record) {
  // Anything longer is a first visit or a preemption.
  constexpr int64_t kLongestCost = 50'000;
  guarded([&] {
    const int64_t start = monotonic_nanoseconds();
    if (!can_afford_stack(start)) return;
    if (may_take_stack()) record();
    const int64_t cost = std::min(monotonic_nanoseconds() - start, kLongestCost);
    paid_until = std::max(paid_until.load(), start) + cost * kTimeOverCost;
  });
}

}  // namespace

void after_open(int descriptor) noexcept {
  if (descriptor < 0) return;
  // Whatever had this number is closed, even if the same file is open there again.
  guarded([&] {
    if (owns_process_state()) forget(Domain::descriptors(), descriptor);
  });
  within_budget([&] {
    // Without this flag, a network file system would ask its server.
    struct statx file {};
    if (statx(descriptor, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &file) != 0) file.stx_ino = 0;
    keep(Domain::descriptors(), descriptor, file.stx_ino);
  });
}

// The new thread may already have freed the place of its handle, or have ended.
void after_thread_start(const void* address_of_handle) noexcept {
  within_budget([&] {
    uintptr_t handle = 0;
    if (copy_safely(&handle, address_of_handle, sizeof handle))
      keep(Domain::threads(), handle, tid_of_pthread(handle));
  });
}

std::vector<MadeItem> list_made_items(Domain domain) {
  std::vector<MadeItem> items;
  const LockedTracker lock;
  if (made_items == nullptr) return items;
  for (const auto& [key, item] : made_items->by_number) {
    if (key.first == domain) items.push_back(item);
  }
  return items;
}

std::optional<TracedSite> site_of_item(Domain domain, const MadeItem& item) {
  const LockedTracker lock;
  if (made_items == nullptr) return std::nullopt;
  const auto found = made_items->by_number.find({domain, item.number});
  if (found == made_items->by_number.end() || found->second.line != item.line) return std::nullopt;
  return made_items->sites.site_of(found->second.site);
}

}  // namespace memvigil
