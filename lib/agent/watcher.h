#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "monitors/device/device_monitor.h"
#include "monitors/leak/holder_prompter.h"
#include "monitors/leak/leak_monitor.h"
#include "monitors/monitor.h"
#include "monitors/recorder.h"
#include "monitors/request/request_monitor.h"
#include "monitors/sampler_steering.h"
#include "monitors/stall/stall_monitor.h"
#include "runtime/service_thread.h"

namespace memvigil {

// The process's step clock. Unlike the watcher it costs nothing to make.
StepClock& step_clock();

// Runs the monitors: on the watch thread, and on a thread of the job's that cannot wait for it.
// Call everything here within guarded().
class Watcher {
 public:
  // Made at first need, without threads, and never destroyed.
  static Watcher& instance();
  static Watcher* if_made();
  // A child leaves its parent's watcher where it lies, locks and all.
  static void forget_after_fork();

  // Starts the threads, or resumes them. Call from a thread of the job's.
  void start();
  void pause();
  bool is_started() const { return started_; }
  void wake() { thread_.wake(); }
  // Asks the watch thread to list the sites now.
  void note_burst();

  // Runs `work` with the watcher locked, on a large stack. False if the watcher stayed busy.
  bool run_locked(const std::function<void(Watcher&)>& work);

  // These need the watcher locked.
  void catch_up(bool by_clock);
  void conclude();
  // Records, and waits for alerts and the run file.
  void write_through(double seconds);
  WatchContext& context() { return context_; }
  ForecastMonitor& forecasts() { return forecasts_; }
  LeakMonitor& leaks() { return leaks_; }
  RequestMonitor& requests() { return requests_; }
  Recorder& recorder() { return recorder_; }

  // For the calls that the journal allows on any thread.
  Journal& journal() { return context_.journal; }
  DeviceMonitor& devices() { return devices_; }

  // Returns the status to exit with.
  int finish(int exit_code, bool is_orderly = true);
  // For _exit(), and safe in a signal handler. False if it is not worth the wait, or took too long.
  bool finish_on_watch_thread(int exit_code);

 private:
  Watcher();
  double run_round();
  void read_clock();
  bool job_has_no_threads() const;

  Mutex mutex_;
  WatchContext context_;
  ForecastMonitor forecasts_{context_};
  LeakMonitor leaks_{context_, forecasts_};
  HolderPrompter holders_{context_, leaks_};
  RequestMonitor requests_{context_};
  StallMonitor stalls_{context_};
  SamplerSteering steering_{context_};
  Recorder recorder_{context_};
  DeviceMonitor devices_{context_, requests_, recorder_};
  std::vector<Monitor*> monitors_{&devices_,  &leaks_,  &forecasts_, &holders_,
                                  &requests_, &stalls_, &steering_,  &recorder_};  // the recorder last
  double next_tick_ = 0;
  double next_thread_count_ = 0;
  std::atomic<bool> started_ = false;
  std::atomic<bool> burst_ = false;
  std::atomic<int> abrupt_exit_code_ = -1;
  Notifier abrupt_exit_done_;
  bool finished_ = false;
  ServiceThread thread_;
};

}  // namespace memvigil
