#pragma once

#include <atomic>
#include <cstdint>

namespace memvigil {

// What memvigil's queues may hang on.
enum class Disk : uint8_t { kRunDirectory, kJobsFiles, kJobsBinaries, kCount };

// Tells a queue's task that hangs on a disk from one that is only long, or gets no CPU.
// A forked child sees its parent's too, and keeps off a disk that hangs there: the kernel may not let a
// process end while one of its threads waits for a disk.
class HangWatch {
 public:
  static constexpr double kPatience = 2;

  explicit HangWatch(Disk disk);

  // On the thread that runs the tasks. The first waits while the parent is blocked on that disk.
  bool may_begin();
  void begin();
  void end() { own_->began_at = 0; }

  // Whether the task at hand, or the parent's, has been blocked for so long.
  bool hangs(double patience = kPatience) const;
  // The same by the clock alone, which is cheap, and safe in a signal handler.
  bool is_overdue() const;
  bool holds_up(int tid) const;
  // From whoever has just waited so long. Time in which the task could run does not count against it.
  void note_wait(double seconds);

 private:
  struct Task {
    std::atomic<double> began_at = 0;  // 0 between tasks
    std::atomic<int> tid = 0;

    double age() const;
    char state() const;  // as in /proc, or 0 if its thread is gone
    bool is_blocked() const;
  };

  static Task*& latest_of(Disk disk);

  Task unshared_;
  Task* own_ = &unshared_;
  std::atomic<const Task*> parents_ = nullptr;
};

}  // namespace memvigil
