// One thread counts on the lowest free descriptor, while another gives memvigil every reason to open files.

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "memvigil/memvigil.h"

void* volatile kept = nullptr;

int main() {
  const int lowest = dup(STDOUT_FILENO);
  close(lowest);
  std::atomic<bool> is_over = false;
  int strangers = 0;
  std::thread checker([&] {
    for (; !is_over; std::this_thread::yield()) strangers += fcntl(lowest, F_GETFD) >= 0 ? 1 : 0;
  });
  constexpr size_t kBlock = 1 << 20;
  for (int step = 0; step < 150; ++step) {
    kept = std::memset(std::malloc(kBlock), 1, kBlock);
    memvigil_step();
    memvigil_snapshot_t snapshot{.size = sizeof snapshot};
    memvigil_snapshot(&snapshot);
    if (step == 100) kept = std::malloc(kBlock << 30);
  }
  is_over = true;
  checker.join();
  std::printf("%d strangers\n", strangers);
}
