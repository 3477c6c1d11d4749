#pragma once

#include <optional>
#include <vector>

#include "detect/anatomy.h"
#include "monitors/monitor.h"
#include "monitors/peak/tensor_roles.h"

namespace memvigil {

// Turns what the tracker has sampled into peaks whose parts have names and add up.
class PeakReader {
 public:
  explicit PeakReader(MonitorContext& context) : context_(context) {}

  void observe(const Observation& observation);

  // Of the host and of each device, or nothing if they have hardly changed since the last call.
  std::optional<std::vector<Peak>> read_if_changed(bool at_exit);
  std::vector<Peak> read_all(bool at_exit = false);
  Peak read(Domain domain, bool at_exit = false);
  struct Refusal {
    int64_t bytes = 0;
    std::optional<int64_t> room;  // what the process holds of a device, and what the driver had free
  };
  Peak read(const Anatomy& anatomy, int64_t total, const std::optional<Refusal>& refusal = {});

  // What this process has held of the host at most.
  int64_t most_resident();

  // Gives the finding the class does_not_fit and its words, unless growth explains the peak.
  bool explain(Finding& finding, const Peak& peak) const;
  Peak read_refusal(const Anatomy& anatomy, const Refusal& refusal);

 private:
  int64_t total_of(const Anatomy& anatomy, bool at_exit);
  void find_native_roles(RoleBytes& roles, std::vector<PeakSite>& sites) const;
  RoleBytes sampled_roles(const Anatomy& anatomy, std::vector<PeakSite>& sites, bool has_piled_up) const;
  std::vector<PeakPart> name_parts(const Division& division, const RoleBytes& sampled,
                                   const std::vector<PeakSite>& sites, bool& attention_is_fused);
  void add_cost(Peak& peak, const Anatomy& anatomy, const Division& division,
                const TensorRoles& tensors) const;

  MonitorContext& context_;
  int64_t most_resident_ = 0;
  int64_t copied_ = 0;
  int64_t unsampled_ = 0;  // what libraries keep outside the heap, less what they leave untouched within it
  int64_t libraries_seen_ = 0;
  bool libraries_are_weighed_ = false;
  std::vector<int64_t> last_read_;
};

}  // namespace memvigil
