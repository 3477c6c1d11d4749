#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/observation.h"
#include "model/peak.h"
#include "stack/purpose.h"
#include "stack/trace.h"

namespace memvigil {

struct PeakSite {
  Purpose purpose;
  int64_t bytes = 0;
  uint32_t blocks = 0;
  LineId line = 0;
  std::shared_ptr<const Trace> trace;
};

struct SeenPass {
  ForwardPass pass;
  int64_t steps_taken = 0;
  std::string job_phase;
  std::vector<PassMark> marks;
  bool follows_another = false;  // with no backward pass between them
};

// One domain at one moment, as sampled. A forked child counts only what it has allocated itself.
struct Anatomy {
  Domain domain;
  int64_t live = 0;
  int64_t before = 0;  // what the process held when memvigil came into it
  RoleBytes roles;
  std::string_view phase;  // of the latest allocation
  std::string job_phase;
  int64_t step = 0;  // the last that had ended
  int64_t steps_taken = 0;
  double monotonic_seconds = 0;
  std::vector<PeakSite> sites;  // the largest
  ModelSize model;
  std::optional<SeenPass> seen;

  // Then the user's own lines, until backward(), belong to the forward pass.
  bool is_making_loss() const {
    return domain.is_device() && phase == kForwardPhase && seen && seen->pass.trains;
  }
};

// Follows the live bytes of each role on the host and on each device, and keeps how they stood at the peak.
// Not thread-safe.
class PeakTracker {
 public:
  struct Followed {
    Anatomy now;  // without sites
    Anatomy peak;
    int64_t inherited = 0;
    int64_t bar = 0;  // that a new peak must pass
    int64_t live_at_sites = 0;
    bool awaits_share = false;
    int64_t first_activations = 0;  // the most in the first training step
    int64_t first_batch = 0;
    std::optional<SeenPass> first_pass;  // of that step
    int64_t traffic = 0;                 // of forward passes, since the last backward pass
    int64_t traffic_before_pass = 0;
    bool has_run_backward = false;  // since the last look
  };

  void change(Domain domain, const Purpose& purpose, int64_t bytes);
  // Call after the total has risen. If it returns true, list the sites.
  bool rise_to(Domain domain, int64_t live, int64_t error, bool share_follows);
  // A device's exact total rises before its tensor has a site.
  bool add_share(Domain domain);
  void set_sites(Domain domain, std::vector<PeakSite> sites);

  void set_bytes_before(Domain domain, int64_t bytes) { follow(domain)->now.before = bytes; }
  void set_step(int64_t step, int64_t steps_taken);
  void set_job_phase(const std::string& phase) { job_phase_ = phase; }
  void set_model(Domain domain, const ModelSize& model);
  void see_pass(const ForwardPass& pass, const std::function<int64_t(Domain)>& live_bytes);
  void restart_after_fork(int64_t inherited_host_bytes);

  // Whether the latest allocation was in a forward pass that is worth a look. It asks only once.
  bool take_wish_for_look();

  Anatomy anatomy_now(Domain domain, int64_t live);
  const Followed* followed(Domain domain) const { return domains_[domain.index()].get(); }
  // Of the training steps that were looked at by their number, and not for their size.
  Shape usual_inputs() const;
  bool is_training() const { return is_training_; }

 private:
  Followed* follow(Domain domain);
  Followed* begin_following(Domain domain);
  void copy_now(const Followed& followed, Anatomy& to) const;
  void mark_pass(Followed& followed, const ForwardPass& pass, int64_t live) const;
  bool is_current(const SeenPass& seen) const;
  bool needs_sites(const Followed& followed) const;

  std::array<std::unique_ptr<Followed>, Domain::kCount> domains_;
  int64_t step_ = 0;
  int64_t steps_taken_ = 0;
  std::string job_phase_;
  std::vector<Shape> usual_inputs_;
  int64_t next_routine_look_ = 0;  // in steps taken
  bool look_is_routine_ = false;
  bool wants_look_ = false;
  bool is_training_ = false;
};

}  // namespace memvigil
