#pragma once

// One small thing that the watch thread cannot do itself, done at the main thread's next sampled allocation.
namespace memvigil {

// It runs within the allocator, once, and never in a forked child. Null withdraws it.
void leave_errand(void (*errand)());
void run_errand_if_main_thread();

}  // namespace memvigil
