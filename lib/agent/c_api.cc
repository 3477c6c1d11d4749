#include <nlohmann/json.hpp>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>

#include "agent/watcher.h"
#include "base/named_sources.h"
#include "base/text.h"
#include "intake/collective_board.h"
#include "intake/object_sampling.h"
#include "intake/process_events.h"
#include "memvigil/integration.h"
#include "memvigil/memvigil.h"
#include "record/json.h"
#include "runtime/process_state.h"
#include "track/tracker.h"

namespace memvigil {
namespace {

uint64_t take_step(std::string_view source, int64_t step, bool from_binding) {
  uint64_t revision = 0;
  guarded([&] {
    const bool wake = step_clock().step(source, step, from_binding);
    begin_watching();
    serve_object_sampling();
    if (wake) Watcher::instance().threads().watch_thread().wake();
    revision = Watcher::instance().outputs().findings.revision();
  });
  return revision;
}

void arm_training(Arming arming) {
  guarded([&] {
    step_clock().arm(arming);
    begin_watching();
  });
}

constexpr double kQuestionPatience = 2;
constexpr double kVerdictPatience = 60;  // an old answer would pass a test that should fail

// Runs `work` once every step so far has been judged. False if the watcher is busy, or passive.
bool when_caught_up(const std::function<void(Watcher&)>& work, double patience = kQuestionPatience) {
  bool done = false;
  guarded([&] {
    begin_watching();
    done = Watcher::instance().run_caught_up(work, patience);
  });
  return done;
}

// The record needs no lock of the watcher's, so one that is busy still gives its last known answer.
template <typename Read>
bool read_record(Read read) {
  return guarded([&] { Watcher::instance().outputs().writer.encoder().with_record(read); });
}

int64_t count_active_findings(const ProcessRecord& record) {
  return std::ranges::count_if(record.findings, &Finding::is_active_alert);
}

// Without what only the watcher or the record knows.
memvigil_snapshot_t take_snapshot() {
  const ProcessMemory memory = read_own_memory();
  memvigil_snapshot_t snapshot{.step = step_clock().state().step,
                               .seconds = process_age(),
                               .resident_bytes = memory.resident,
                               .shared_bytes = memory.shared,
                               .interposed = is_interposed() ? 1 : 0};
  const LockedTracker tracker;
  snapshot.live_bytes = tracker->sites.live_bytes(Domain::host());
  snapshot.pinned_bytes = tracker->sites.live_bytes(Domain::pinned());
  for (int device = 0; device < Domain::kMaxDevices; ++device)
    snapshot.device_bytes += tracker->sites.live_bytes(Domain::device(device));
  return snapshot;
}

std::optional<Json> ask_for_snapshot() {
  std::optional<Progress> progress;
  std::vector<Peak> peaks;
  when_caught_up([&](Watcher& watcher) {
    progress = watcher.recorder().progress();
    peaks = watcher.peaks().read_all(true);
  });
  std::optional<Json> answer;
  guarded([&] {
    RunWriter& writer = Watcher::instance().outputs().writer;
    const StepState steps = step_clock().state();
    const bool is_fresh = progress.has_value();
    if (!is_fresh) progress = Recorder::progress_so_far(steps, process_age(), read_own_memory());
    Json snapshot = writer.encoder().with_record([&](const ProcessRecord& record) {
      if (!is_fresh) {
        progress->bytes.insert(record.progress.bytes.begin(), record.progress.bytes.end());
        progress->limits = record.progress.limits;
        peaks = record.peaks;
      }
      return Json{{"active_findings", count_active_findings(record)}, {"run_id", record.identity.run_id}};
    });
    snapshot.update(Json(*progress));
    snapshot.update({{"interposed", is_interposed()}, {"directory", writer.directory()}});
    const auto or_null = [](const auto& value) { return value ? Json(*value) : Json(); };
    snapshot["plan"] = {{"last_step", or_null(steps.plan.last_step)},
                        {"epoch_start", or_null(steps.plan.epoch_start)},
                        {"epoch_end", or_null(steps.plan.epoch_end)},
                        {"epochs_ended", steps.plan.epochs_ended}};
    add_peaks(snapshot, peaks);
    answer = std::move(snapshot);
  });
  return answer;
}

std::optional<Json> ask_for_history() {
  when_caught_up([](Watcher& watcher) { watcher.recorder().close_point(); });
  std::optional<Json> answer;
  read_record([&](const ProcessRecord& record) { answer = Json(record.history.points()); });
  return answer;
}

std::optional<Json> ask_for_findings(bool as_at_exit) {
  const auto conclude = [](Watcher& watcher) {
    watcher.catch_up(false);
    watcher.conclude();
  };
  if (as_at_exit) {
    guarded([&] {
      begin_watching();
      Watcher::instance().run_locked(conclude, kVerdictPatience);
    });
  } else {
    when_caught_up([](Watcher&) {});
  }
  std::optional<Json> answer;
  read_record([&](const ProcessRecord& record) {
    Json findings = Json::array();
    for (const Finding& finding : record.findings) findings.push_back(public_json(finding, record.identity));
    answer = std::move(findings);
  });
  return answer;
}

}  // namespace
}  // namespace memvigil

using namespace memvigil;  // NOLINT(google-build-using-namespace): the C ABI's bodies

const char* memvigil_version(void) { return MEMVIGIL_VERSION; }

void memvigil_step(void) { take_step("api", -1, false); }
void memvigil_step_at(int64_t step) { take_step("api", step, false); }

uint64_t memvigil_source_step(const char* source, int64_t step) {
  return take_step(source == nullptr ? "api" : source, step, true);
}

void memvigil_libtorch_step(void) { take_step(kLibtorchSource, -1, false); }

int64_t memvigil_steps_taken(void) {
  int64_t taken = 0;
  guarded([&] { taken = step_clock().steps_taken(); });
  return taken;
}

void memvigil_retract_steps(void) {
  guarded([] { step_clock().retract(); });
}

void memvigil_plan(int64_t last_step, int64_t steps_per_epoch) {
  guarded([&] { step_clock().state_plan(last_step, steps_per_epoch); });
}

void memvigil_source_plan(int64_t last_step, int64_t epoch_start, int64_t epoch_end, int64_t epochs_ended,
                          int is_bare_loop) {
  guarded([&] {
    Plan plan{.epochs_ended = std::max<int64_t>(epochs_ended, 0)};
    if (last_step >= 0) plan.last_step = last_step;
    if (epoch_start >= 0) plan.epoch_start = epoch_start;
    if (epoch_end >= 0) plan.epoch_end = epoch_end;
    step_clock().infer_plan(plan, is_bare_loop != 0);
  });
}

void memvigil_arm(void) { arm_training(Arming::kPromised); }
void memvigil_source_arm(void) { arm_training(Arming::kLikely); }

void memvigil_disarm(void) {
  guarded([] { step_clock().disarm(); });
}

void memvigil_set_rank(int rank, int world_size) {
  guarded([&] { step_clock().set_rank(rank, world_size); });
}

void memvigil_offer_collectives(int are_readable) {
  guarded([&] { set_collectives_readable(are_readable != 0); });
}

void memvigil_post_collectives(const char* json) {
  if (json != nullptr) guarded([&] { post_collectives(json); });
}

void memvigil_note_import(const char* module) {
  guarded([&] { step_clock().note_import(module == nullptr ? "" : module); });
}

void memvigil_name_cell(const char* path, int64_t number, const char* text) {
  if (path != nullptr && text != nullptr) guarded([&] { name_source(path, cat(kCellPrefix, number), text); });
}

void memvigil_expect_steps(void) {
  guarded([] { step_clock().expect_steps(); });
}

void memvigil_phase_begin(const char* name) {
  guarded([&] { step_clock().begin_phase(name == nullptr ? "" : name); });
}

void memvigil_phase_end(void) {
  guarded([] { step_clock().end_phase(); });
}

void memvigil_set_loader_worker(int number) {
  guarded([&] { step_clock().set_loader_worker(number); });
}

int memvigil_set_model(const char* domain, int64_t weights, int64_t gradients, int64_t optimizer_state,
                       int64_t optimizer_state_present, const char* optimizer) {
  constexpr size_t kLongestName = 100;
  const auto parsed = domain == nullptr ? std::nullopt : Domain::parse(domain);
  const auto [least, most] = std::minmax({weights, gradients, optimizer_state, optimizer_state_present});
  if (!parsed || least < 0 || most > int64_t{1} << 56) return EINVAL;
  guarded([&] {
    const std::string name(std::string_view(optimizer == nullptr ? "" : optimizer).substr(0, kLongestName));
    LockedTracker()->sites.peaks().set_model(
        *parsed, {weights, gradients, optimizer_state, optimizer_state_present, name});
  });
  return 0;
}

void memvigil_note_forward(const char* json) {
  guarded([&] {
    const auto pass = Json::parse(json).get<ForwardPass>();
    LockedTracker()->sites.see_pass(pass);
    if (pass.trains) begin_watching();
  });
}

int memvigil_snapshot(memvigil_snapshot_t* snapshot) {
  if (snapshot == nullptr || snapshot->size < sizeof snapshot->size) return EINVAL;
  std::optional<Limit> limit;
  when_caught_up([&](Watcher& watcher) { limit = watcher.context().gauges.smallest_limit(Domain::host()); });
  memvigil_snapshot_t whole{};
  const auto complete = [&](const ProcessRecord& record) {
    const auto known = record.progress.limits.find(Domain::host().name());
    if (!limit && known != record.progress.limits.end()) limit = known->second;
    whole.limit_bytes = limit.value_or(Limit()).bytes;
    whole.active_findings = count_active_findings(record);
  };
  if (!guarded([&] { whole = take_snapshot(); }) || !read_record(complete)) return EAGAIN;
  whole.size = std::min(snapshot->size, sizeof whole);
  std::memcpy(snapshot, &whole, whole.size);
  return 0;
}

size_t memvigil_findings(memvigil_finding_fn visit, void* context) {
  std::vector<Finding> findings;
  Identity identity;
  when_caught_up([](Watcher&) {});
  read_record([&](const ProcessRecord& record) {
    findings = record.findings;
    identity = record.identity;
  });
  for (const Finding& finding : findings) {
    if (visit != nullptr) guarded([&] { hand_finding_to(visit, context, finding, identity); });
  }
  return findings.size();
}

int64_t memvigil_on_finding(memvigil_finding_fn callback, void* context) {
  int64_t handle = 0;
  if (callback == nullptr) return handle;
  guarded([&] {
    begin_watching();
    handle = Watcher::instance().outputs().callbacks.add(callback, context);
  });
  return handle;
}

void memvigil_remove_callback(int64_t handle) {
  // Even a passive watcher may have calls queued.
  const ReentryGuard guard;
  try {
    if (Watcher* watcher = Watcher::if_made()) watcher->outputs().callbacks.remove(handle);
  } catch (const std::exception& error) {
    go_passive(error.what());
  }
}

int memvigil_flush(double seconds) {
  const bool is_recorded = when_caught_up([](Watcher& watcher) { watcher.write_through(0); },
                                          std::max(seconds, kQuestionPatience));
  bool flushed = false;
  guarded([&] {
    Outputs& outputs = Watcher::instance().outputs();
    const double deadline = monotonic_seconds() + seconds;
    flushed = outputs.flush(seconds) && outputs.callbacks.flush(deadline - monotonic_seconds());
  });
  return is_recorded && flushed ? 0 : ETIMEDOUT;
}

int memvigil_wants_checkpoint(void) {
  bool wanted = false;
  guarded([&] { wanted = settings().checkpoint_and_stop; });
  return wanted ? 1 : 0;
}

int memvigil_logs_to_trainer(void) {
  bool wanted = false;
  guarded([&] { wanted = settings().log_to_trainer; });
  return wanted ? 1 : 0;
}

double memvigil_action_timeout(void) {
  double seconds = Settings().action_timeout;
  guarded([&] { seconds = settings().action_timeout; });
  return seconds;
}

int64_t memvigil_steps_of_room(int64_t reserve_bytes) {
  double steps = -1;
  guarded([&] {
    if (Watcher* watcher = Watcher::if_made())
      steps = watcher->judge().steps_of_room(step_clock().steps_taken(), reserve_bytes).value_or(-1);
  });
  return static_cast<int64_t>(std::min(steps, 0x1p62));
}

int memvigil_query(const char* topic, void (*receive)(const char* json, void* context), void* context) {
  if (topic == nullptr || receive == nullptr) return EINVAL;
  const std::string_view name = topic;
  if (name != "snapshot" && name != "history" && name != "findings" && name != "verdict") return EINVAL;
  const std::optional<Json> answer = name == "snapshot"  ? ask_for_snapshot()
                                     : name == "history" ? ask_for_history()
                                                         : ask_for_findings(name == "verdict");
  std::string text;
  if (!answer || !guarded([&] { text = json_text(*answer); })) return EAGAIN;
  receive(text.c_str(), context);
  return 0;
}
