// libc10 with no profiler running, for the benchmark.

#include "fake_torch.h"

void c10::reportMemoryUsageToProfiler(void*, long, size_t, size_t, Device) {}
