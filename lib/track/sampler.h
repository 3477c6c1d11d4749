#pragma once

#include <cstddef>
#include <cstdint>

// Poisson sampling by bytes, for each thread on its own. docs/internals/architecture.md gives the statistics.
namespace memvigil {

// Bytes that this thread may allocate before its next sample. It starts at 0.
extern __thread size_t bytes_until_sample __attribute__((tls_model("initial-exec")));

// The whole fast path of an allocation. When it returns true, call take_sample() or pass_over_sample().
[[gnu::always_inline]] inline bool sample_is_due(size_t size) {
#ifdef __x86_64__
  // One instruction, where the compiler would use three.
  bool due = false;
  asm("subq %2, %0" : "+m"(bytes_until_sample), "=@ccbe"(due) : "r"(size));
  return due;
#else
  const bool due = size >= bytes_until_sample;
  bytes_until_sample -= size;
  return due;
#endif
}

// The bytes that a due block stands for. 0 if it is no sample after all, as may be on a new thread.
int64_t take_sample(size_t size);

// Undoes sample_is_due(), for a request of memvigil's own.
void pass_over_sample(size_t size);

// For this thread.
void stop_sampling();

// Tells the sampler what a sample cost, so that it can keep within its share of the thread's time.
void account_sample(int64_t start_nanoseconds, int64_t end_nanoseconds);

// A large heap needs fewer samples. A small limit needs more, so that no oversized request slips by.
void fit_sampler_to_heap(int64_t live_bytes);
void fit_sampler_to_limit(int64_t limit_bytes);
// While memory grows, the samples decide a leak's line and rate, and are worth more time.
void fit_sampler_to_growth(bool is_growing);

// Leaves the next samples out of the budget, so that a job of a few quick steps is still seen clearly.
void grant_free_samples();

}  // namespace memvigil
