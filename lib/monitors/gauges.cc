#include "monitors/gauges.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/units.h"
#include "probe/identity.h"
#include "probe/limits.h"
#include "probe/page_map.h"
#include "runtime/process_state.h"

namespace memvigil {
namespace {

// Parts of one core that a costly reading may take: while all is steady, as a rule, and while a limit draws
// near fast.
constexpr double kSteadyShare = 0.0001;
constexpr double kRoutineShare = 0.0003;
constexpr double kCloseLookShare = 0.02;

}  // namespace

Gauges::Gauges(std::optional<int64_t> limit, bool is_forked)
    : limit_(limit),
      is_forked_(is_forked),
      is_in_slurm_job_(read_initial_variable(getpid(), "SLURM_JOB_ID").has_value()),
      ray_threshold_(read_ray_threshold()),
      cgroups_(find_own_memory_cgroups()),
      memory_(read_own_memory()),
      marks_(memory_) {}

void Gauges::read(double now, bool stepping) {
  now_ = now;
  memory_ = read_own_memory();
  if (std::exchange(kernel_used_, false)) {
    // The queued observations lie between the last reading and this one, and either may have hit a spike.
    kernel_.resident_floor = marks_.resident;
    kernel_.resident_peak = 0;
  }
  kernel_.resident_floor = std::min(kernel_.resident_floor, memory_.resident);
  kernel_.resident_peak = std::max(kernel_.resident_peak, memory_.resident);
  if (!stepping) kernel_.read = read_own_input_bytes();
  if (is_forked_ && now >= (is_steady_ ? copied_due_if_steady_ : copied_due_)) read_copied_pages(now);
  if (follows_tree_) read_tree();
  if (now >= budgets_due_ || is_looking_closely()) {
    read_budgets();
    budgets_due_ = now + (is_steady_ ? 2 : 0.5);
  }
  for (const Domain domain : {Domain::host(), Domain::pinned(), Domain::shm()}) {
    for (Budget& budget : budgets_[domain]) {
      if (budget.sharers != Sharers::kFileSystem) update_own_use(budget, marks_, memory_);
    }
  }
  items_.read(now, memory_.threads, budgets_);
  marks_ = memory_;
}

void Gauges::read_tree() {
  const bool is_limit_on_tree = limit_ || tree_.spans_slurm_step();
  const double share = is_looking_closely()              ? kCloseLookShare
                       : is_steady_ && !is_limit_on_tree ? kSteadyShare
                                                         : kRoutineShare;
  if (now_ < tree_read_at_ + std::max(tree_cost_ / share, is_looking_closely() ? 0 : 0.25)) return;
  const int64_t start = thread_cpu_nanoseconds();
  tree_.read(now_, share);
  // One dear reading, such as the first, must not put off the next for long.
  const double cost = static_cast<double>(thread_cpu_nanoseconds() - start) * 1e-9;
  constexpr double kCostOfMember = 1e-4;
  tree_cost_ = std::min(cost, std::max(2 * tree_cost_, kCostOfMember * static_cast<double>(tree_.size())));
  tree_read_at_ = now_;
  // So that what the others have gained shows in both at once.
  if (tree_.size() > 1) budgets_due_ = now_;
}

void Gauges::read_budgets() {
  memory_ = read_own_memory();
  // A scheduler may move a process into its cgroup after it has begun.
  if (std::string now = read_own_cgroup_memberships(); std::exchange(memberships_, now) != now) {
    cgroups_ = find_own_memory_cgroups();
    oom_kills_.reset();
  }
  auto host = read_host_budgets(cgroups_, memory_, limit_, tree_.others_bytes());
  if (ray_threshold_) add_ray_threshold(host, cgroups_, *ray_threshold_);
  add_throttling_budgets(host, cgroups_, memory_);
  if (is_in_slurm_job_ && add_slurm_request(host, memory_, tree_.others_bytes())) tree_.span_slurm_step();
  budgets_[Domain::host()] = budgets_[Domain::pinned()] = budgets_[Domain::shm()] = host;
  if (auto shm = read_shm_budget()) {
    // Files there have no owner to ask, so the job's part is at most what it has mapped or written.
    least_shm_used_ = std::min(least_shm_used_, shm->used);
    shm->own = std::min(shm->used - least_shm_used_, tree_.shared_or_written_bytes());
    budgets_[Domain::shm()].push_back(*shm);
  }
}

const std::optional<OomKills>& Gauges::read_oom_kills() {
  const auto count = oom_kills_ ? read_oom_kill_count(*oom_kills_) : std::nullopt;
  if (!count) return oom_kills_ = memvigil::read_oom_kills(cgroups_);
  if (std::exchange(oom_kills_->count, *count) < *count) oom_kills_->rose_at = process_age();
  return oom_kills_;
}

// A copied page leaves the resident size as it was, and makes the shared part of it smaller.
void Gauges::read_copied_pages(double now) {
  const int64_t start = thread_cpu_nanoseconds();
  const auto sharing = read_page_sharing("/proc/thread-self", memory_.mapped);
  // One dear reading must not put off the next for long.
  const double took = static_cast<double>(thread_cpu_nanoseconds() - start) * 1e-9;
  const double cost = std::min(took, std::exchange(copied_cost_, took));
  const int64_t before = kernel_.copied;
  if (sharing) {
    const int64_t own = sharing->private_bytes;
    const int64_t shared = std::max<int64_t>(memory_.resident - own, 0);
    if (!shared_with_parent_) shared_with_parent_ = shared;
    // Sharing also ends when either side frees its copy, but only a write takes a fault.
    kernel_.copied =
        std::max(std::min({*shared_with_parent_ - shared, own, read_own_faulted_bytes()}), kernel_.copied);
  }
  const bool worth_a_close_look = now < 1 || (kernel_.copied - before >= kMiB && now < 30);
  copied_due_ = now + std::max(0.25, cost * (worth_a_close_look ? 50 : 1000));
  copied_due_if_steady_ = now + cost * 10000;
}

void Gauges::complete(Observation& observation) {
  observation.kernel = kernel_;
  kernel_used_ = true;
  items_.complete(observation);
  for (DomainLevel& level : observation.domains) {
    if (const auto budget = tightest_budget(level.domain)) level.headroom = budget->headroom();
  }
}

std::optional<Budget> Gauges::tightest_budget(Domain domain) const {
  const auto found = budgets_.find(domain);
  return found == budgets_.end() ? std::nullopt : tightest(found->second);
}

std::map<std::string, Headroom> Gauges::fatal_headroom() const {
  std::map<std::string, Headroom> least;
  const auto found = budgets_.find(Domain::shm());  // the host's and its own
  if (found == budgets_.end()) return least;
  for (const Budget& budget : found->second) {
    if (budget.sharers == Sharers::kProcess || budget.sharers == Sharers::kJob ||
        budget.limit.source == kThrottlingLimit)
      continue;
    const Domain domain = budget.sharers == Sharers::kFileSystem ? Domain::shm() : Domain::host();
    Headroom& known = least.try_emplace(domain.name(), Headroom{.bytes = INT64_MAX}).first->second;
    if (budget.headroom() < known.bytes) known = {budget.limit, budget.headroom()};
  }
  return least;
}

std::optional<Limit> Gauges::smallest_limit(Domain domain) const {
  const auto found = budgets_.find(domain);
  return found == budgets_.end() ? std::nullopt : smallest(found->second);
}

}  // namespace memvigil
