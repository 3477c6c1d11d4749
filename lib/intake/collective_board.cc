#include "intake/collective_board.h"

#include <atomic>
#include <memory>

#include "base/fork_reset.h"
#include "base/sync.h"

namespace memvigil {
namespace {

constexpr double kClosingPatience = 2;

constinit std::atomic<bool> is_open = false;
constinit std::atomic<bool> is_being_read = false;
constinit std::atomic<std::string*> posted = nullptr;
constinit Notifier reading_ended;

// A child has none of the threads of its parent's groups.
[[gnu::init_priority(ForkReset::kPriority)]] const ForkReset board_reset([] {
  is_open = is_being_read = false;
  posted = nullptr;
});

}  // namespace

void set_collectives_readable(bool is_readable) {
  is_open = is_readable;
  if (!is_readable) reading_ended.wait_until([] { return !is_being_read; }, kClosingPatience);
}

bool are_collectives_readable() { return is_open; }

bool begin_reading_collectives() {
  is_being_read = true;
  if (is_open) return true;
  end_reading_collectives();
  return false;
}

void end_reading_collectives() {
  is_being_read = false;
  reading_ended.notify();
}

void post_collectives(std::string json) { delete posted.exchange(new std::string(std::move(json))); }

std::optional<std::string> take_collectives() {
  const std::unique_ptr<std::string> json(posted.exchange(nullptr));
  return json ? std::optional(std::move(*json)) : std::nullopt;
}

}  // namespace memvigil
