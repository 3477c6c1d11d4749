#include "base/fork_reset.h"

#include <utility>

#include "base/arena.h"

namespace memvigil {
namespace {

constinit const ForkReset* first_fork_reset = nullptr;

}  // namespace

ForkReset::ForkReset(void (*reset)()) noexcept
    : reset_(reset), next_(std::exchange(first_fork_reset, this)) {}

void ForkReset::run_all() {
  arena::reset_after_fork();
  for (const ForkReset* entry = first_fork_reset; entry != nullptr; entry = entry->next_) entry->reset_();
}

}  // namespace memvigil
