#include <catch2/catch.hpp>

#include <vector>

#include "base/files.h"
#include "runtime/spare_stack.h"
#include "runtime/work_queue.h"
#include "stack/code_range.h"

namespace memvigil {
namespace {

TEST_CASE("a full queue drops tasks, but not the one that must come first") {
  WorkQueue queue("test", Descriptors::kShared, 2);
  std::vector<int> order;
  for (int task = 1; task <= 3; ++task)
    CHECK(queue.post([&order, task] { order.push_back(task); }) == (task <= 2));
  queue.post_first([&] { order.push_back(0); });
  CHECK(queue.flush(0));
  CHECK(order == std::vector{0, 1, 2});
  CHECK(queue.dropped() == 1);
}

// AddressSanitizer does not follow a change of stack.
#ifndef __SANITIZE_ADDRESS__
TEST_CASE("the spare stack ends in a guard page") {
  int readable_kib = 0;
  run_on_spare_stack([&] {
    const auto* top = static_cast<const char*>(__builtin_frame_address(0));
    for (char byte = 0; readable_kib < 1024 && copy_safely(&byte, top - readable_kib * 1024, 1);)
      ++readable_kib;
  });
  CHECK(readable_kib > 500);
  CHECK(readable_kib <= 512);
}
#endif

TEST_CASE("no thread may start in the midst of glibc's own work") {
  constexpr uintptr_t kLoader = 100, kLibc = 200, kOwn = 300, kJob = 400;
  const auto interrupts = [](const std::vector<uintptr_t>& frames) {
    return interrupts_glibc(frames, {{100, 200}, {200, 300}, {300, 400}});
  };
  CHECK_FALSE(interrupts({kOwn, kJob, kJob, kLibc, kLibc, kJob}));   // from main()
  CHECK_FALSE(interrupts({kOwn, kJob, kLibc, kLibc}));               // from a thread
  CHECK_FALSE(interrupts({kOwn, kLibc, kJob, kLibc, kLibc, kJob}));  // through strdup()
  CHECK_FALSE(interrupts({kOwn, kJob, kLibc, kJob, kLibc, kLibc}));  // through pthread_once()
  CHECK(interrupts({kOwn, kLoader, kLibc, kJob, kLibc, kLibc, kJob}));
  CHECK(interrupts({kOwn, kJob, kLoader}));  // a library's constructor
  CHECK(interrupts({kOwn, kOwn}));
  CHECK(interrupts({}));
}

}  // namespace
}  // namespace memvigil
