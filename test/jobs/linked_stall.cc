// A native trainer. "deadlock" takes two mutexes in the wrong order; "rest" idles once it has trained.
#include <unistd.h>

#include <mutex>
#include <string_view>
#include <thread>

#include "memvigil/memvigil.h"

namespace {

std::mutex weights;
std::mutex batches;

[[gnu::noinline]] void prefetch() {
  const std::lock_guard first(batches);
  usleep(100'000);
  const std::lock_guard second(weights);
}

// With a frame pointer, which the kernel does not give for a thread that is blocked.
[[gnu::noinline, gnu::optimize("no-omit-frame-pointer")]] void update() {
  const std::lock_guard second(batches);  // BLAME
}

}  // namespace

int main(int argc, char** argv) {
  const bool deadlocks = argc > 1 && std::string_view(argv[1]) == "deadlock";
  for (int step = 0; step < 20; ++step) {
    const std::lock_guard first(weights);
    if (deadlocks && step == 10) {
      std::thread(prefetch).detach();
      while (batches.try_lock()) {
        batches.unlock();
        usleep(1000);
      }
    }
    update();
    memvigil_step();
  }
  sleep(3);
}
