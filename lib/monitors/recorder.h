#pragma once

#include <optional>

#include "model/history.h"
#include "monitors/monitor.h"
#include "monitors/peak/peak_reader.h"
#include "output/outputs.h"

namespace memvigil {

// Keeps the run file's history, progress, sites and peaks up to date.
class Recorder : public Monitor {
 public:
  Recorder(MonitorContext& context, Outputs& outputs, PeakReader& peaks)
      : context_(context), outputs_(outputs), peaks_(peaks) {}

  void observe(const Observation& observation) override;
  void review() override;
  void conclude() override;

  // Writes now. The sites are listed again if they must be, or have changed enough.
  void record(bool force_sites);
  // The job has freed its memory by then, so the sites stay as they were last seen.
  void record_end();
  bool awaits_names() const { return awaits_names_; }
  Progress progress() const;
  // The part of that which needs nothing of the watcher's.
  static Progress progress_so_far(const StepState& steps, double now, const ProcessMemory& memory);
  // Adds the observations that are still being gathered into a point.
  void close_point();

 private:
  void add_new_highs(const Progress& progress);
  void record_events();
  void record_peaks(bool at_exit);
  void record_sites(const Progress& progress, bool force);

  MonitorContext& context_;
  Outputs& outputs_;
  PeakReader& peaks_;
  std::optional<HistoryPoint> point_;
  HistoryPoint last_point_;
  size_t points_added_ = 0;
  size_t findings_recorded_ = 0;
  double record_due_ = 1;  // a process that ends sooner leaves no file
  double sites_due_ = 0;
  bool awaits_names_ = false;  // and so lists the sites once more
  bool has_stepped_ = false;
  int64_t host_peak_ = 0;
  int64_t live_at_sites_ = 0;
};

}  // namespace memvigil
