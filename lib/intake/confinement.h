#pragma once

struct sock_fprog;

namespace memvigil {

// The job is about to install this seccomp filter, or strict mode if it is null. Unless the filter is
// lenient, memvigil ends its threads, and makes no system call again here or in any descendant.
void before_confinement(const sock_fprog* filter) noexcept;

}  // namespace memvigil
