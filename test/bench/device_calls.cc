// Times pairs of device allocations and frees, and prints nanoseconds a pair. device.py runs it bare and
// watched. Usage: device_calls driver|sync|steady|growing

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "fake_torch.h"

namespace {

// A training step allocates from deep in a framework, and from many places.
[[gnu::noinline]] void nested(int depth, const auto& work) {
  depth == 0 ? work() : nested(depth - 1, work);
  asm volatile("");
}

double thread_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec);
}

double median_nanoseconds(int rounds, int pairs, const auto& round) {
  std::vector<double> times;
  for (int index = 0; index < rounds; ++index) {
    const double start = thread_nanoseconds();
    round();
    times.push_back((thread_nanoseconds() - start) / pairs);
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

double time_driver() {
  constexpr int kPairs = 1000;
  std::vector<void*> blocks(kPairs);
  return median_nanoseconds(50, kPairs, [&] {
    for (int index = 0; index < kPairs; ++index)
      nested(30 + index % 8, [&] { cudaMalloc(&blocks[index], 4096); });
    for (void* block : blocks) cudaFree(block);
  });
}

// It passes the hooks of both the runtime and the driver.
double time_sync() {
  constexpr int kCalls = 100'000;
  return median_nanoseconds(15, kCalls, [] {
    for (int index = 0; index < kCalls; ++index) cudaStreamSynchronize(nullptr);
  });
}

// In a growing job, every size keeps setting records.
double time_tensors(bool growing) {
  constexpr int kPairs = 2000;
  constexpr int kStepsPerRound = 20;
  std::mt19937 dice(1);
  std::vector<long> sizes(kPairs);
  for (long& size : sizes) size = 512L << dice() % 14;
  constexpr long kSegment = 20 << 20;
  size_t allocated = 0;
  size_t reserved = 0;
  char* next = nullptr;
  long left = 0;
  const auto place = [&](long bytes) {
    if (left < bytes) {
      if (cudaMalloc(reinterpret_cast<void**>(&next), left = kSegment) != cudaSuccess) std::abort();
      reserved += kSegment;
    }
    left -= bytes;
    return std::exchange(next, next + bytes);
  };
  std::vector<char*> addresses;
  const auto step_done = reinterpret_cast<void (*)()>(dlsym(RTLD_DEFAULT, "memvigil_step"));
  const auto report = [&](char* address, long bytes) {
    allocated += bytes;
    c10::reportMemoryUsageToProfiler(address, bytes, allocated, reserved, {{1, 0}});
  };
  for (const long size : sizes) report(addresses.emplace_back(place(size)), size);
  for (int index = 0; index < kPairs; ++index) report(addresses[index], -sizes[index]);
  return median_nanoseconds(15, kPairs * kStepsPerRound, [&] {
    for (int step = 0; step < kStepsPerRound; ++step) {
      for (int index = 0; index < kPairs; ++index)
        nested(30, [&] { report(addresses[index], sizes[index]); });
      for (int shift = 0; growing && shift < 14; ++shift) report(place(512L << shift), 512L << shift);
      for (int index = 0; index < kPairs; ++index) report(addresses[index], -sizes[index]);
      if (step_done != nullptr) step_done();
    }
  });
}

}  // namespace

int main(int /*count*/, char** arguments) {
  const std::string mode = arguments[1];
  cudaFree(nullptr);
  std::printf("%.0f\n", mode == "driver" ? time_driver()
                        : mode == "sync" ? time_sync()
                                         : time_tensors(mode == "growing"));
}
