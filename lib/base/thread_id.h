#pragma once

#include <sys/syscall.h>
#include <unistd.h>

namespace memvigil {

// glibc has gettid() only from 2.30 on.
inline int own_tid() { return static_cast<int>(syscall(SYS_gettid)); }

}  // namespace memvigil
