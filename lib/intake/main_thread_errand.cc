#include "intake/main_thread_errand.h"

#include <unistd.h>

#include <atomic>

#include "base/thread_id.h"

namespace memvigil {
namespace {

constinit std::atomic<void (*)()> waiting_errand = nullptr;
constinit std::atomic<int> errand_pid = 0;

}  // namespace

void leave_errand(void (*errand)()) {
  errand_pid = getpid();
  waiting_errand = errand;
}

void run_errand_if_main_thread() {
  if (waiting_errand.load(std::memory_order_relaxed) == nullptr || own_tid() != errand_pid) return;
  if (const auto errand = waiting_errand.exchange(nullptr)) errand();
}

}  // namespace memvigil
