#pragma once

#include <functional>
#include <string>

#include "model/process.h"
#include "runtime/work_queue.h"

namespace memvigil {

// All that this room takes from the rooms above it.
struct PeerContext {
  const Identity& identity;
  std::string run_directory;
  WorkQueue& disk_queue;
  // Only the run file's writer makes the directory, and checks whose it is. Any thread may ask.
  std::function<bool()> directory_is_ready;
};

}  // namespace memvigil
