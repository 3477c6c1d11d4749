#include "monitors/stall/stall_reporter.h"

#include <algorithm>
#include <utility>

#include "alert/thread_words.h"
#include "base/text.h"
#include "probe/limits.h"

namespace memvigil {
namespace {

constexpr double kWritingSeconds = 0.3;  // from a process's poll until its answer is on the disk
constexpr double kDiskSeconds = 0.9;     // for the request to be written and the answers read
constexpr double kLongestReading = 30;
constexpr int kFewRanks = 4;
constexpr double kDescendantsInterval = 1;
constexpr double kLongestExcuse = 600;
constexpr size_t kMostBlamed = 8;
constexpr size_t kLongestWaiter = 200;
constexpr int64_t kMostStalls = 100;  // a job that stalls at every step must not fill its run file

std::optional<Budget> if_nearly_spent(const std::optional<Budget>& budget) {
  return budget && budget->is_nearly_spent() ? budget : std::nullopt;
}

}  // namespace

StallClues StallReporter::find_clues() {
  const Accelerators& seen = viewer_.accelerators();
  return {.torch_xla_without_tpu = (seen.torch_xla || context_.steps.imported_torch_xla) && !seen.has_tpu,
          .torch_ignores_gpu = seen.torch_without_cuda && seen.has_gpu,
          .compiles_ptx = seen.ptx_compiler,
          .scarce_memory = if_nearly_spent(context_.gauges.tightest_budget(Domain::host())),
          .scarce_shm = if_nearly_spent(read_shm_budget()),
          .major_faults_per_second = meter_.major_faults_per_second()};
}

bool StallReporter::is_near(const StallDetector& detector) {
  return detector.seconds_left() <
         detector.sample_interval() + PeerChannel::kLongestPollInterval + kWritingSeconds;
}

void StallReporter::prepare(StallDetector& detector, const Setting& setting) {
  if ((finding_ && is_own_) || is_left_to_others_) return;
  const double now = context_.now;
  if (now >= descendants_due_ || (detector.stall() && !found_at_)) {
    descendants_ = meter_.find_descendants();
    descendants_due_ = now + kDescendantsInterval;
  }
  const bool has_other_processes = context_.gauges.tree().size() > 1 && may_await_a_task(last_wait_.wait);
  const bool has_peers = !descendants_.empty() || context_.identity.rank || is_for_ranks(last_wait_.wait) ||
                         setting.is_between_tasks || has_other_processes;
  // A job that stalls at once may have written nothing yet, and the question needs the run's directory.
  if (has_peers && !found_at_ && !context_.peers.directory_is_ready()) context_.wants_record = true;
  if (has_peers && !has_fetched_) peers_.request_stacks(now, std::max(detector.quiet_since(), excused_at_));
  if (!detector.stall()) return;
  // The others have been reading theirs as long, and answer again when they have them.
  if (!found_at_ && setting.awaits_collectives) return;
  if (!found_at_) found_at_ = now;
  const double waited = now - *found_at_;
  // Any but a rank may be an idle worker.
  const bool asks_only_ranks = descendants_.empty() && may_spin(last_wait_.wait);
  const double answer_time =
      kWritingSeconds + (asks_only_ranks ? setting.poll_interval : PeerChannel::kLongestPollInterval);
  if (has_peers && !has_fetched_ &&
      (peers_.request_is_older_than(answer_time, now) || waited >= answer_time + kWritingSeconds)) {
    peers_.fetch_answers(descendants_);
    has_fetched_ = true;
  }
  auto answers = has_fetched_ ? peers_.collect_answers() : std::nullopt;
  // Many ranks' answers take a while to read, and without them each rank would speak for itself.
  const bool are_many = context_.steps.world_size > kFewRanks && !context_.peers.disk_queue.hangs();
  if (!has_peers || answers || waited >= answer_time + (are_many ? kLongestReading : kDiskSeconds))
    raise(detector, setting, std::move(answers).value_or(PeerChannel::Answers()));
}

// A wait for another process lasts as long as that one's work.
bool StallReporter::excuse(StallDetector& detector, const Setting& setting, const StallScene& scene) const {
  const Stall stall = detector.stall().value_or(Stall());
  const double patience = detector.patience();
  if (stall.activity != Activity::kIdle ||
      !(setting.is_between_tasks || may_await_a_task(scene.own.threads.front().wait)))
    return false;
  std::vector<ProcessView> others = scene.others;
  // Another trainer is at its own work, as in a sweep.
  if (!setting.is_between_tasks)
    std::erase_if(others, [](const ProcessView& other) { return other.steps > 0; });
  double seconds = seconds_until_still(others, patience);
  if (!setting.is_between_tasks) {
    seconds = std::min(seconds, stall_rules::kForWork.seconds({patience}) - stall.quiet_seconds);
  } else if (find_waiting_script(others) == nullptr || find_tasks(others).empty()) {
    // Its work may well be done, so it asks ever more seldom.
    seconds = std::max(patience, std::min(stall.quiet_seconds / 2, kLongestExcuse));
  }
  if (seconds > 0) detector.excuse(context_.now, std::max(seconds, patience / 4));
  return seconds > 0;
}

void StallReporter::raise(StallDetector& detector, const Setting& setting, PeerChannel::Answers answers) {
  StallScene scene{viewer_.view_all(setting.training_thread), std::move(answers.views), answers.all_were_read,
                   meter_.find_descendants(), context_.steps.world_size};
  label_helpers(scene);
  const bool expects_steps = context_.steps.taken > 0 || context_.steps.armed_seconds;
  // A process that trains knows better than its launcher whether a step is owed.
  is_left_to_others_ = !expects_steps && has_training_child(scene);
  if (is_left_to_others_) return;
  const Stall stall = detector.stall().value_or(Stall());
  if (scene.own.threads.front().wait == Wait::kRunning && stall.activity == Activity::kIdle)
    scene.own.threads.front() = last_wait_;  // a loop that polls, caught on its way round
  if (excuse(detector, setting, scene)) {
    excused_at_ = context_.now;
    return;
  }
  const Awaited awaited =
      setting.is_between_tasks ? Awaited{.tasks = find_tasks(scene.others)} : find_awaited(scene);
  StallAccount account{stall, context_.steps.taken > 0, detector.usual_step_seconds(), find_clues(),
                       expects_steps};
  if (setting.is_between_tasks) account.script = find_waiting_script(scene.others);
  if (stall.activity == Activity::kLooping && setting.loop)
    context_.code.add_source(account.loop.emplace(*setting.loop));
  Finding finding = context_.new_finding(Kind::kStall, Domain::host());
  finding.phase = context_.steps.phase;
  word_stall(account, scene, awaited, finding);
  record(std::move(finding), true);
  quiet_since_ = expects_steps ? context_.steps.last_step_seconds.value_or(detector.quiet_since())
                               : context_.now - stall.lasted_seconds;
  if (!setting.is_between_tasks && !awaited.disagreement) blame(scene, awaited);
}

void StallReporter::blame(const StallScene& scene, const Awaited& awaited) {
  std::vector<const ProcessView*> views = awaited.absent_ranks;
  for (const TaskView& task : awaited.tasks) {
    if (task.thread == task.process->threads.data()) views.push_back(task.process);
  }
  std::vector<std::string> names;
  for (const ProcessView* view : views) {
    // A rank that is in another collective raises a stall of its own.
    if (names.size() < kMostBlamed && !may_spin(view->threads.front().wait))
      names.push_back(StackExchange::name_for(view->host, view->pid));
  }
  if (!names.empty()) peers_.blame(std::move(names), describe_view(scene.own));
}

void StallReporter::record(Finding finding, bool is_own) {
  context_.code.annotate(finding.stack);
  finding.blame = blame_of(finding.stack);
  const bool was_blamed = finding_.has_value();
  if (was_blamed || raised_ >= kMostStalls) {
    finding.id = last_id_;
    if (const Finding* first = context_.findings.find(last_id_); first != nullptr && !was_blamed)
      finding.count = first->count + 1;
  } else {
    ++raised_;
  }
  last_id_ = finding.id = context_.findings.put(finding, is_own ? Publish::kAgain : Publish::kNever);
  finding_ = std::move(finding);
  is_own_ = is_own;
}

void StallReporter::accept_blame(const std::string& waiter, const ProcessView& own) {
  if (finding_) return;
  Finding finding = context_.new_finding(Kind::kStall, Domain::host());
  word_awaited(waiter.substr(0, kLongestWaiter), own, finding);
  record(std::move(finding), false);
}

void StallReporter::note_position(const ThreadView& training_thread) {
  if (training_thread.wait == Wait::kRunning) return;
  last_wait_ = training_thread;
  if (is_blamed() && !is_same_stack(training_thread.stack, finding_->stack)) end();
}

void StallReporter::withdraw() {
  if (!is_blamed()) end();
  found_at_.reset();
  has_fetched_ = is_left_to_others_ = false;
}

void StallReporter::end() {
  if (!finding_) return;
  finding_->active = false;
  if (is_own_) finding_->message = describe_cleared_stall(context_.now - quiet_since_);
  context_.findings.put(*std::exchange(finding_, std::nullopt));
}

}  // namespace memvigil
