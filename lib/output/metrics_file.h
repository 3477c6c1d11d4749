#pragma once

#include <string>

#include "model/process.h"

namespace memvigil {

// One process's file for node_exporter's textfile collector. Every call may block on the disk.
class MetricsFile {
 public:
  MetricsFile(const std::string& directory, const Identity& identity);

  // False, with errno set, if it could not be written.
  bool write(const std::string& text) const;

  // A file that outlives its process would be scraped for ever.
  void remove() const;
  void remove_those_of_dead_processes() const;

 private:
  std::string directory_;
  std::string prefix_;
  std::string path_;
};

}  // namespace memvigil
