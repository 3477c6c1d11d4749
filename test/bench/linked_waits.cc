// Prints the longest that a request waits while memvigil has most to do, and what an idle worker costs.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <memvigil/memvigil.hpp>
#include <vector>

namespace {

constexpr size_t kMiB = 1 << 20;

double seconds_on(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

double longest_wait = 0;

void* timed_malloc(size_t size) {
  const double start = seconds_on(CLOCK_MONOTONIC);
  void* block = std::malloc(size);
  longest_wait = std::max(longest_wait, seconds_on(CLOCK_MONOTONIC) - start);
  return block;
}

void print_wait(const char* what) { std::printf("longest malloc %s: %.1f ms\n", what, longest_wait * 1e3); }

// Resident memory grows while live bytes do not, so memvigil must find out how much of the heap is free.
void fragmented_heap() {
  constexpr size_t kBlocks = 8'000'000;
  std::vector<void*> blocks(kBlocks);
  for (void*& block : blocks) block = std::malloc(136);
  for (size_t index = 0; index < kBlocks / 2; ++index)
    std::free(blocks[2 * (index * 1'000'003 % (kBlocks / 2))]);
  for (int round = 0; round < 1000; ++round) std::free(std::malloc(5000));  // glibc sorts its bins
  auto* buffer = static_cast<char*>(std::malloc(400 * kMiB));
  for (size_t step = 0; step < 300; ++step) {
    std::memset(buffer + step * kMiB, 1, kMiB);
    for (int round = 0; round < 100; ++round) {
      std::free(timed_malloc(5000));
      usleep(50);
    }
    memvigil::step();
  }
  print_wait("on a heap with 4 million holes");
}

// Each is most of the free memory, so its site is recorded at once. None is touched.
void large_requests() {
  const size_t size = sysconf(_SC_AVPHYS_PAGES) * getpagesize() / 2;
  for (int step = 0; step < 8; ++step) {
    memvigil::step();
    usleep(1'200'000);
    std::free(timed_malloc(size));
  }
  print_wait("of half the free memory");
}

template <typename Work>
void in_child(Work work) {
  std::fflush(stdout);
  if (fork() != 0) {
    wait(nullptr);
    return;
  }
  work();
  std::fflush(stdout);
  _exit(0);
}

// memvigil measures how many of the parent's pages the worker has copied.
void worker_of_a_large_parent() {
  std::memset(std::malloc(4096 * kMiB), 1, 4096 * kMiB);
  memvigil::step();
  in_child([] {
    for (int round = 0; round < 20'000; ++round) {
      std::free(timed_malloc(40 * kMiB));  // which maps and unmaps
      usleep(100);
    }
    print_wait("in a worker forked from 4 GiB");
  });
}

void idle_worker() {
  constexpr int kSeconds = 60;
  memvigil::step();
  in_child([] {
    sleep(3);
    const double before = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    sleep(kSeconds);
    std::printf("an idle worker: %.3f%% of a core\n",
                (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - before) / kSeconds * 100);
  });
}

}  // namespace

int main() {
  for (const auto measure : {fragmented_heap, large_requests, worker_of_a_large_parent, idle_worker})
    in_child(measure);
}
