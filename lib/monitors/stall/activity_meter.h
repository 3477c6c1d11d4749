#pragma once

#include <map>
#include <optional>
#include <set>

#include "detect/stall_detector.h"
#include "intake/step_clock.h"
#include "monitors/gauges.h"
#include "probe/process_table.h"
#include "probe/tasks.h"

namespace memvigil {

// Tells what the job has done between one sample and the next.
class ActivityMeter {
 public:
  // Fills in the activity of a sample whose time and wait are set. The first after a reset finds none.
  void measure(const StepLocation& training_thread, const Gauges& gauges, const std::set<int>& held_by_device,
               ActivitySample& sample);
  void reset();
  // Call every round. When the process as a whole last used the CPU in earnest, if it has.
  std::optional<double> follow_cpu(double now, double patience);

  std::vector<Descendant> find_descendants() { return processes_.find_descendants(); }
  double major_faults_per_second() const { return major_faults_per_second_; }

 private:
  struct Reading {
    double seconds = 0;
    std::map<int, TaskEffort> threads;
    std::map<int, TaskEffort> children;
    bool has_helpers = false;
    int64_t children_major_faults = 0;  // since the reading before
    std::optional<size_t> allocation_countdown;
    uint64_t stirring = 0;  // changes when any thread takes new memory or runs other Python code
    int64_t major_faults = 0;
    int64_t reaped_cpu_ticks = 0;
    std::optional<double> pressure;
  };

  void measure_training_thread(const StepLocation& training_thread, Reading& reading,
                               ActivitySample& sample) const;
  TaskEffort read_helper(const OwnThread& thread) const;
  void measure_helpers(int training_thread, const std::set<int>& held_by_device, Reading& reading,
                       ActivitySample& sample);
  void measure_thrashing(const Gauges& gauges, Reading& reading, ActivitySample& sample);

  std::optional<Reading> last_;
  ProcessTable processes_;
  double major_faults_per_second_ = 0;
  double cpu_window_start_ = 0;
  double cpu_before_window_ = 0;
  std::optional<double> computed_at_;
};

}  // namespace memvigil
