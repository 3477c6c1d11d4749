#pragma once

#include <vector>

#include "holders/holder_board.h"
#include "monitors/leak/pointer_probe.h"
#include "monitors/live_growth.h"
#include "monitors/monitor.h"

namespace memvigil {

// The watch thread's side of the holder search: it publishes the leaks and the room, and takes the answers to
// the findings. The Python hooks search at step boundaries. Where there are none, as in a loader worker or a
// plain NumPy loop, this has the interpreter run the search between two bytecodes.
class HolderPrompter : public Monitor {
 public:
  HolderPrompter(MonitorContext& context, LiveGrowth& growth);

  void review() override;
  void conclude() override;

 private:
  void look_for_native_graphs(bool at_once);
  void name_direct_buffers();
  void publish();
  std::vector<Finding> leaks_without_holder() const;
  int64_t room();
  void prompt();

  MonitorContext& context_;
  LiveGrowth& growth_;
  HolderBoard board_;
  PointerProbe pointers_{context_, growth_};
  int64_t processes_in_job_ = 1;
  int64_t processes_in_group_ = 1;
  double count_due_ = 0;
  uint64_t prompted_revision_ = 0;
  double prompt_due_ = 0;
  double graphs_due_ = 0;
};

}  // namespace memvigil
