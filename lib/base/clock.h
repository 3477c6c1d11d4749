#pragma once

#include <cstdint>
#include <ctime>

namespace memvigil {

inline int64_t nanoseconds_on(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

inline int64_t monotonic_nanoseconds() { return nanoseconds_on(CLOCK_MONOTONIC); }
inline int64_t thread_cpu_nanoseconds() { return nanoseconds_on(CLOCK_THREAD_CPUTIME_ID); }
inline double monotonic_seconds() { return static_cast<double>(monotonic_nanoseconds()) * 1e-9; }

}  // namespace memvigil
