#pragma once

namespace memvigil {

// State that a forked child must not inherit registers itself with one of these, defined beside it.
// A reset takes no lock and relies on no other, except that the private arena is reset before all.
class ForkReset {
 public:
  // Each must have it: after a late load, other threads may fork while the library's constructor runs.
  static constexpr int kPriority = 101;

  explicit ForkReset(void (*reset)()) noexcept;
  ForkReset(const ForkReset&) = delete;
  ForkReset& operator=(const ForkReset&) = delete;

  static void run_all();

 private:
  void (*reset_)();
  const ForkReset* next_;
};

}  // namespace memvigil
