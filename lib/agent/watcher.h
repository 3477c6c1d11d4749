#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "agent/idle_meter.h"
#include "agent/steadiness.h"
#include "agent/thread_set.h"
#include "monitors/device/device_monitor.h"
#include "monitors/leak/holder_prompter.h"
#include "monitors/live_growth.h"
#include "monitors/monitor.h"
#include "monitors/peak/fit_probe.h"
#include "monitors/peak/limit_monitor.h"
#include "monitors/place_monitor.h"
#include "monitors/plan_monitor.h"
#include "monitors/recorder.h"
#include "monitors/request/request_monitor.h"
#include "monitors/sampler_steering.h"
#include "monitors/stall/stall_monitor.h"
#include "runtime/process_state.h"

namespace memvigil {

// Runs the monitors: on the watch thread, and on a thread of the job's that cannot wait for it.
// Call everything here within guarded().
class Watcher {
 public:
  // Made at first need, without threads, and never destroyed.
  static Watcher& instance();
  static Watcher* if_made();

  // Has the watch thread list the sites now, and waits at most so long for them to be written.
  void record_burst(double seconds);

  // Runs `work` with the watcher locked, on a large stack. False if the watcher stayed busy: naming a frame
  // in a huge binary can take seconds.
  bool run_locked(const std::function<void(Watcher&)>& work, double patience = 5);
  // The same for a question of the job's, once every step so far has been judged. The watch thread judges
  // them, so the job never waits for longer than this, and does not wait twice for one busy spell.
  bool run_caught_up(const std::function<void(Watcher&)>& work, double patience);

  // These need the watcher locked.
  void catch_up(bool by_clock);
  void conclude();
  // Records, and waits for alerts and the run file.
  void write_through(double seconds);
  MonitorContext& context() { return context_; }
  Judge& judge() { return growth_.judge(); }
  RequestMonitor& requests() { return requests_; }
  PeakReader& peaks() { return peak_reader_; }
  Recorder& recorder() { return recorder_; }

  // These say which of their calls need no lock.
  Outputs& outputs() { return outputs_; }
  ThreadSet& threads() { return threads_; }
  DeviceMonitor& devices() { return devices_; }

  // Returns the status to exit with.
  int finish(int exit_code, bool is_orderly = true);
  // For _exit(), and safe in a signal handler.
  void finish_abruptly(int exit_code);

 private:
  Watcher();
  double run_round();
  double run_locked_round(bool is_asked);
  bool is_resting(double now);
  double choose_tick(double now);
  void read_clock();
  void exit_after_last_thread();
  bool finish_on_watch_thread(int exit_code);

  Mutex mutex_;
  Outputs outputs_;
  Gauges gauges_{settings().limit, is_forked_child()};
  CodeReader code_;
  MonitorContext context_{settings(), outputs_.identity, outputs_.findings, gauges_, code_, outputs_.peers};
  PlanMonitor plan_{context_};
  PlaceMonitor places_{context_};
  PeakReader peak_reader_{context_};
  FitProbe fit_{context_, peak_reader_};
  LiveGrowth growth_{context_, outputs_.writer, fit_};
  HolderPrompter holders_{context_, growth_};
  LimitMonitor limit_{context_, peak_reader_};
  RequestMonitor requests_{context_, peak_reader_};
  StallMonitor stalls_{context_, outputs_.console.queue()};
  SamplerSteering steering_{context_};
  Recorder recorder_{context_, outputs_, peak_reader_};
  DeviceMonitor devices_{context_, requests_, peak_reader_};
  std::vector<Monitor*> monitors_{&plan_,     &devices_, &places_,   &growth_,  &holders_, &limit_,
                                  &requests_, &stalls_,  &steering_, &recorder_};  // the recorder last
  double next_tick_ = 0;
  std::atomic<double> next_thread_count_ = 0;
  IdleMeter idle_meter_;
  Steadiness steadiness_;
  std::atomic<int64_t> bursts_ = 0;
  std::atomic<int64_t> bursts_recorded_ = 0;
  Notifier burst_recorded_;
  std::atomic<int> abrupt_exit_code_ = -1;
  Notifier abrupt_exit_done_;
  std::atomic<int64_t> catch_ups_asked_ = 0;
  std::atomic<int64_t> catch_ups_done_ = 0;
  std::atomic<int64_t> overdue_catch_up_ = 0;
  Notifier caught_up_;
  std::atomic<bool> finished_ = false;
  ThreadSet threads_{outputs_, code_, [this] { return run_round(); }};
};

}  // namespace memvigil
