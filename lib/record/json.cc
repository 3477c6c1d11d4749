#include "record/json.h"

#include "base/masking.h"
#include "record/old_text.h"

namespace memvigil {

using enum Unset;

void to_json(Json& json, const Domain& domain) { json = domain.name(); }
void from_json(const Json& json, Domain& domain) {
  const auto parsed = Domain::parse(json.get_ref<const std::string&>());
  if (!parsed) throw std::invalid_argument(cat("unknown domain ", json_text(json)));
  domain = *parsed;
}

static void to_json(Json& json, const Range& range) { json = Json::array({range.low, range.high}); }
static void from_json(const Json& json, Range& range) {
  read_value(json.at(0), range.low);
  read_value(json.at(1), range.high);
}

void from_json(const Json& json, SiteLevel& level) {
  read_value(json.at(0), level.id);
  read_value(json.at(1), level.live_bytes);
  read_value(json.at(2), level.grown_bytes);
}

static void list_fields(Fields& fields, Note& note) {
  fields("label", note.label);
  fields("text", note.text);
}

void list_fields(Fields& fields, Limit& limit) {
  fields("bytes", limit.bytes);
  fields("source", limit.source);
}

static void list_fields(Fields& fields, Headroom& headroom) {
  fields("bytes", headroom.bytes);
  fields("limit", headroom.limit);
}

static void list_fields(Fields& fields, OomKills& kills) {
  fields("machine", kills.machine);
  fields("counter", kills.counter);
  fields("count", kills.count);
  fields.rounded("rose_at", kills.rose_at, kOmitted);
  fields("cgroup", kills.cgroup, kOmitted);
}

static void list_fields(Fields& fields, Estimate& estimate) {
  fields.rounded("low", estimate.low);
  fields.rounded("likely", estimate.likely);
  fields.rounded("high", estimate.high);
}

static void list_times(Fields& fields, Outlook& outlook) {
  fields("step", outlook.step);
  fields.rounded("seconds", outlook.seconds);
  fields("steps_left", outlook.steps_left);
  fields("seconds_left", outlook.seconds_left);
}

static void list_fields(Fields& fields, Outlook& outlook) {
  list_times(fields, outlook);
  fields("limit_bytes", outlook.limit_bytes);
  fields("headroom_bytes", outlook.headroom_bytes);
}

struct ItemOutlook : Outlook {};

static void list_fields(Fields& fields, ItemOutlook& outlook) {
  list_times(fields, outlook);
  int64_t none = 0;
  fields("limit_bytes", none);
  fields("headroom_bytes", none);
  fields("limit_items", outlook.limit_bytes);
  fields("headroom_items", outlook.headroom_bytes);
}

static void list_forecast(Fields& fields, Finding& finding) {
  if (!finding.domain.counts_items()) return fields("forecast", finding.outlook, kOmitted);
  auto outlook = finding.outlook ? std::optional(ItemOutlook{*finding.outlook}) : std::nullopt;
  fields("forecast", outlook, kOmitted);
  if (fields.reading()) finding.outlook = outlook;
}

// A count has keys of its own, and leaves the byte keys empty.
static void list_amounts(Fields& fields, Finding& finding) {
  const bool counts_items = finding.domain.counts_items();
  std::string unit = counts_items ? "count" : "bytes";
  fields("unit", unit);
  Finding empty;
  Finding& in_bytes = counts_items ? empty : finding;
  fields("bytes", in_bytes.bytes);
  fields("bytes_per_step", in_bytes.bytes_per_step);
  fields("bytes_per_second", in_bytes.bytes_per_second);
  fields(counts_items ? "bound_items" : "bound_bytes", finding.bound_bytes, kOmitted);
  if (!counts_items) return;
  fields("items", finding.bytes);
  fields("items_per_step", finding.bytes_per_step);
  fields("items_per_second", finding.bytes_per_second);
}

void list_fields(Fields& fields, Frame& frame) {
  fields("file", frame.file, kNull);
  fields("line", frame.line, kNull);
  fields("function", frame.function, kNull);
  fields("module", frame.module, kOmitted);
  fields("offset", frame.offset, frame.module.empty() ? kOmitted : kAsItIs);
  fields("user", frame.user, kOmitted);
  fields("source", frame.source, kOmitted);
  fields("package", frame.package, kOmitted);
  fields("version", frame.version, kOmitted);
  fields("responsible", frame.responsible, kOmitted);
  // Files of the first release name no language.
  if (fields.reading()) frame.language = frame.module.empty() ? Language::kPython : Language::kNative;
  fields.named("language", frame.language, kLanguageNames);
  if (fields.reading()) mask_again(frame);
}

Json library_json(const Stack& stack) {
  const Frame* call = library_of(stack);
  if (call == nullptr) return nullptr;
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  return {{"package", call->package},
          {"version", or_null(call->version)},
          {"function", or_null(call->function)},
          {"file", or_null(call->file.empty() ? call->module : call->file)},
          {"line", call->line > 0 ? Json(call->line) : Json()}};
}

void list_fields(Fields& fields, Site& site) {
  fields("id", site.id);
  fields("domain", site.domain);
  fields.named("origin", site.origin, kOriginNames);
  fields("phase", site.phase, kNull);
  fields("stack", site.stack);
  fields("borrowed", site.borrowed);
  fields("live_bytes", site.live_bytes);
  fields("grown_bytes", site.grown_bytes);
}

static void list_fields(Fields& fields, PeakPart& part) {
  fields.named("role", part.role, kRoleNames);
  fields("bytes", part.bytes);
  fields("owner", part.owner, kOmitted);
  fields("processes", part.processes);
  fields("type", part.type, kOmitted);
  fields("stack", part.stack);
  if (fields.reading()) return;
  std::optional<Frame> blame = blame_of(part.stack);
  Json library = library_json(part.stack);
  fields("blame", blame);
  fields("library", library);
}

static void list_fields(Fields& fields, ModelOutline& model) {
  fields("vocabulary", model.vocabulary);
  fields("hidden", model.hidden);
  fields("widths", model.widths);
  fields("width_sum", model.width_sum);
  fields("weight_type", model.weight_type);
  fields("compute_type", model.compute_type);
  fields("whole_bytes", model.whole_bytes);
  fields("largest_bytes", model.largest_bytes);
  fields.rounded("layers_share", model.layers_share);
  fields("is_sharded", model.is_sharded);
  fields("second_model_bytes", model.second_model_bytes);
  fields("update_bytes", model.update_bytes);
  fields("can_fuse_update", model.can_fuse_update);
  fields("lacks_sdpa", model.lacks_sdpa, kOmitted);
}

void list_fields(Fields& fields, ForwardPass& pass) {
  fields("has_tokens", pass.has_tokens);
  fields("layers_done", pass.layers_done);
  fields("rest_is_alike", pass.rest_is_alike);
  fields("recomputes", pass.recomputes);
  fields("user_batch", pass.user_batch, kOmitted);
  fields("model", pass.model);
  fields("inputs", pass.inputs);
  fields("layers", pass.layers);
  fields("keeps_graph", pass.keeps_graph);
  fields("trains", pass.trains);
  fields.named("eval_mode", pass.eval_mode, kEvalModeNames);
}

static void list_fields(Fields& fields, StepCost& cost) {
  fields("batch", cost.batch);
  fields("batch_bytes", cost.batch_bytes);
  fields("fixed_bytes", cost.fixed_bytes);
  // Older run files hold guesses at steps that did not end.
  bool is_estimate = false;
  fields("is_estimate", is_estimate);
  if (is_estimate) cost.batch_bytes = 0;
}

void list_fields(Fields& fields, Peak& peak) {
  fields("domain", peak.domain);
  fields("bytes", peak.bytes);
  fields("step", peak.step);
  fields.rounded("seconds", peak.seconds);
  fields("phase", peak.phase, kNull);
  fields("parts", peak.parts);
  fields("layers_repeat", peak.layers_repeat);
  fields("gradients_to_come", peak.gradients_to_come);
  fields("optimizer_to_come", peak.optimizer_to_come);
  fields("optimizer", peak.optimizer_name, kNull);
  fields("trainer", peak.trainer, kNull);
  fields("pass", peak.pass);
  fields("usual_inputs", peak.usual_inputs, kNull);
  fields("cost", peak.cost);
  fields("room", peak.room);
  fields("refused", peak.refused, kOmitted);
  if (auto batch = largest_batch(peak); !fields.reading()) fields("largest_batch", batch);
}

void add_peaks(Json& process, const std::vector<Peak>& peaks) {
  const Peak* tightest = tightest_peak(peaks);
  process["peak"] = tightest != nullptr ? Json(*tightest) : Json();
  process["peaks"] = peaks;
}

void list_fields(Fields& fields, Finding& finding) {
  constexpr std::array<std::string_view, 2> kStatusNames{"ended", "active"};
  fields.require("id");
  fields.require("status");
  fields("id", finding.id);
  fields.named("kind", finding.kind, kKindNames, /*vital=*/true);
  fields.named("class", finding.leak_class, kLeakClassNames);
  fields("domain", finding.domain);
  fields.named("status", finding.active, kStatusNames);
  fields.named("severity", finding.severity, kSeverityNames);
  fields("step", finding.step);
  fields.rounded("seconds", finding.seconds);
  list_amounts(fields, finding);
  fields("count", finding.count);
  fields("phase", finding.phase, kNull);
  fields("blame", finding.blame);
  fields("stack", finding.stack);
  // It is read from the stack.
  if (Json library = library_json(finding.stack); !fields.reading()) fields("library", library);
  fields("message", finding.message);
  fields("holder", finding.holder, kNull);
  fields("left", finding.left, kNull);
  fields("cure", finding.cure, kNull);
  fields("advice", finding.advice, kNull);
  fields("notes", finding.notes);
  list_forecast(fields, finding);
  fields("peak", finding.peak, kOmitted);
  fields("threads", finding.threads, kOmitted);
  fields("incident", finding.incident, kOmitted);
  fields("ranks_at_line", finding.ranks_at_line, kOmitted);
  if (fields.reading()) mask_again(finding);
}

void list_fields(Fields& fields, HistoryPoint& point) {
  fields("step", point.step);
  fields.rounded("seconds", point.seconds);
  fields("phase", point.phase, kOmitted);
  fields("series", point.series);
}

void list_fields(Fields& fields, Identity& identity) {
  fields("run_id", identity.run_id);
  fields("host", identity.host);
  fields("pid", identity.pid);
  fields("ppid", identity.ppid);
  fields("started", identity.started);
  fields("rank", identity.rank);
  fields("command", identity.command);
  // Earlier releases stored more. Masking it again, perhaps on another machine, would lose the paths that
  // were seen to exist.
  bool is_masked = !fields.reading();
  fields("masked", is_masked);
  if (!is_masked) identity.command = masked_command_line(identity.command);
  fields("job", identity.job, kOmitted);
  fields("forked", identity.forked);
  fields("from_launcher", identity.from_launcher);
  fields("folded", identity.folded, kOmitted);
}

void list_fields(Fields& fields, Progress& progress) {
  fields.rounded("seconds", progress.seconds);
  fields("steps", progress.steps);
  fields("planned_steps", progress.planned_steps);
  fields("kept", progress.kept);
  fields("step_source", progress.step_source, kNull);
  fields("phase", progress.phase, kNull);
  fields("label", progress.label, kNull);
  fields.named("role", progress.role, kProcessRoleNames);
  fields("bytes", progress.bytes);
  fields("limits", progress.limits);
  fields("dropped", progress.dropped);
  fields("headroom", progress.headroom, kOmitted);
  fields("oom_kills", progress.oom_kills, kOmitted);
  fields("gpus", progress.gpus, kOmitted);
}

void list_fields(Fields& fields, Ending& ending) {
  fields("exit_code", ending.exit_code);
  fields("signal", ending.signal);
  fields("oom_kills", ending.oom_kills, kOmitted);
  fields("asked_by", ending.asked_by, kOmitted);
}

void list_fields(Fields& fields, SignalEvent& event) {
  fields("pid", event.pid);
  fields("signal", event.signal);
  fields("sent", event.is_sent);
  fields.rounded("seconds", event.seconds);
}

static void list_fields(Fields& fields, Branch& branch) {
  fields("test", branch.test);
  fields("else", branch.is_else, kOmitted);
}

static void list_fields(Fields& fields, CollectiveCall& call) {
  fields("operation", call.operation);
  fields("elements", call.elements);
  fields("type", call.type);
  fields("stack", call.stack);
  fields("direct", call.is_direct, kOmitted);
  fields("branches", call.branches, kOmitted);
  fields("exits", call.exits, kOmitted);
}

void list_fields(Fields& fields, CollectiveLog& log) {
  fields("group", log.group);
  fields("is_default", log.is_default);
  fields("ranks", log.ranks, kOmitted);
  fields("last", log.last);
  fields("unfinished", log.unfinished);
  fields("sequence", log.sequence);
  fields("calls", log.calls);
}

void list_fields(Fields& fields, ThreadGroup& group) {
  fields("who", group.who);
  fields("count", group.count);
  fields.named("wait", group.wait, kWaitNames);
  fields("stack", group.stack);
}

static void list_fields(Fields& fields, ThreadView& thread) {
  fields("tid", thread.tid);
  fields("name", thread.name);
  fields.named("wait", thread.wait, kWaitNames);
  fields("lock_holder", thread.lock_holder);
  fields("stack", thread.stack);
  fields.named("task", thread.task, kTaskNames);
  fields.rounded("still_seconds", thread.still_seconds, kOmitted);
  fields("handling", thread.handling, kOmitted);
}

static void list_fields(Fields& fields, Descendant& child) {
  fields("pid", child.pid);
  fields("name", child.name);
  fields("wait_status", child.wait_status);
}

void list_fields(Fields& fields, ProcessView& view) {
  fields("host", view.host);
  fields("pid", view.pid);
  fields("ppid", view.ppid);
  fields("rank", view.rank);
  fields("label", view.label, kNull);
  fields.named("role", view.role, kProcessRoleNames);
  fields("forked", view.forked);
  fields("steps", view.steps);
  fields("seconds_since_step", view.seconds_since_step);
  fields("threads", view.threads);
  fields.rounded("idle_seconds", view.idle_seconds, kOmitted);
  fields("in_training_loop", view.in_training_loop, kOmitted);
  fields("collectives", view.collectives, kOmitted);
  fields("dead_children", view.dead_children, kOmitted);
}

void list_fields(Fields& fields, Standstill& standstill) {
  fields("process", standstill.view);
  fields.rounded("since", standstill.since);
  fields("overdue", standstill.is_overdue);
  fields("world_size", standstill.world_size);
}

Json public_json(const Finding& finding, const Identity& identity) {
  Json json = finding;
  json.update({{"host", identity.host},
               {"pid", identity.pid},
               {"rank", identity.rank ? Json(*identity.rank) : Json()}});
  return json;
}

std::string json_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace memvigil
