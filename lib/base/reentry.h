#pragma once

#include <cerrno>

namespace memvigil {

// True while this thread runs memvigil's own code. Hooks then forward and do nothing else.
extern __thread bool inside_memvigil __attribute__((tls_model("initial-exec")));

// Marks the thread as inside memvigil, and gives the job its errno back afterwards.
class ReentryGuard {
 public:
  ReentryGuard() { inside_memvigil = true; }
  ReentryGuard(const ReentryGuard&) = delete;
  ReentryGuard& operator=(const ReentryGuard&) = delete;
  ~ReentryGuard() {
    inside_memvigil = was_inside_;
    errno = saved_errno_;
  }

 private:
  bool was_inside_ = inside_memvigil;
  int saved_errno_ = errno;
};

// Lets the job's own code run, hooks and all, on a thread that is inside memvigil.
class OutsideMemvigil {
 public:
  OutsideMemvigil() { inside_memvigil = false; }
  OutsideMemvigil(const OutsideMemvigil&) = delete;
  OutsideMemvigil& operator=(const OutsideMemvigil&) = delete;
  ~OutsideMemvigil() { inside_memvigil = was_inside_; }

 private:
  bool was_inside_ = inside_memvigil;
};

// While one exists, this thread's requests are served from a small reserve first. So memvigil's own calls of
// libc start neither the job's heap nor an arena of 64 MiB, which the job may never need.
class HeapLeftAlone {
 public:
  HeapLeftAlone();
  HeapLeftAlone(const HeapLeftAlone&) = delete;
  HeapLeftAlone& operator=(const HeapLeftAlone&) = delete;
  ~HeapLeftAlone();
  static bool is_wanted();
};

}  // namespace memvigil
