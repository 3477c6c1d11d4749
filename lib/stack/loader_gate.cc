#include "stack/loader_gate.h"

#include <unistd.h>

#include <atomic>

#include "base/clock.h"
#include "base/fork_reset.h"

namespace memvigil {
namespace {

constinit std::atomic<int> loader_visitors = 0;
constinit std::atomic<int> forks_under_way = 0;
[[gnu::init_priority(ForkReset::kPriority)]] const ForkReset loader_gate_reset([] {
  loader_visitors = forks_under_way = 0;
});

}  // namespace

LoaderVisit::LoaderVisit() {
  ++loader_visitors;
  allowed_ = forks_under_way == 0;
  if (!allowed_) --loader_visitors;
}

LoaderVisit::~LoaderVisit() {
  if (allowed_) --loader_visitors;
}

void close_loader_gate() {
  ++forks_under_way;
  // A visitor may itself be waiting for the forking thread.
  const double deadline = monotonic_seconds() + 1;
  while (loader_visitors > 0 && monotonic_seconds() < deadline) usleep(50);
}

void open_loader_gate() { --forks_under_way; }

}  // namespace memvigil
