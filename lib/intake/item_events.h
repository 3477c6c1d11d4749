#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <vector>

#include "track/site_table.h"

// Where descriptors and threads were made. The kernel counts them, and says which still exist, so nothing
// that closes or ends one is hooked. Stacks are taken only while a count is rising.
namespace memvigil {

extern std::array<std::atomic<bool>, 2> item_recording __attribute__((visibility("hidden")));

inline std::atomic<bool>& recording_switch(Domain domain) {
  return item_recording[domain == Domain::threads() ? 1 : 0];
}
inline bool records_items(Domain domain) { return recording_switch(domain).load(std::memory_order_relaxed); }

// These are safe in a signal handler and after vfork(). Neither throws or changes errno.
void after_open(int descriptor) noexcept;
void after_thread_start(const void* address_of_handle) noexcept;

// The last that was seen to be made under its number, which may since have gone to another.
struct MadeItem {
  uintptr_t number = 0;   // a descriptor, or a pthread_t
  uint64_t identity = 0;  // its inode, or its thread id
  double seconds = 0;
  SiteHandle site = 0;
  LineId line = 0;
};

std::vector<MadeItem> list_made_items(Domain domain);
// Nothing if it has been forgotten.
std::optional<TracedSite> site_of_item(Domain domain, const MadeItem& item);

}  // namespace memvigil
