#pragma once

#include <string>

#include "model/process.h"
#include "output/console.h"

namespace memvigil {

// One process's file for node_exporter's textfile collector.
class MetricsFile {
 public:
  MetricsFile(const std::string& directory, const ProcessRecord& record, WorkQueue& disk_queue,
              Console& console);

  // Call often. It is written now and then, and at once when `revision` of the findings changes.
  void refresh(uint64_t revision);

 private:
  // A file that outlives its process would be scraped for ever.
  void remove_those_of_dead_processes() const;

  const ProcessRecord& record_;
  WorkQueue& disk_queue_;
  Console& console_;
  std::string directory_;
  std::string prefix_;
  std::string path_;
  double due_ = 0;
  uint64_t revision_ = 0;
};

}  // namespace memvigil
