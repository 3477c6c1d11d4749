#include "record/json.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <stdexcept>

#include "base/text.h"

namespace memvigil {
namespace {

constexpr std::array<std::string_view, 3> kOriginNames{"heap", "mapping", "python_arena"};

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}
Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

double to_milliseconds(double seconds) { return std::round(seconds * 1000) / 1000; }

// Refuses a number that its field cannot hold, or that a reader could not safely add to another.
template <typename T>
T checked_number(const Json& json) {
  constexpr double kHighest = std::is_unsigned_v<T> ? 0x1p64 : sizeof(T) == sizeof(int) ? INT32_MAX : 0x1p60;
  constexpr double kLowest = std::is_unsigned_v<T> ? 0 : -kHighest;
  const auto number = json.get<double>();
  const bool whole = std::is_floating_point_v<T> || json.is_number_integer() || std::abs(number) < 0x1p60;
  if (number < kLowest || number > kHighest || !whole)
    throw std::out_of_range(cat(json.dump(), " is out of range"));
  return json.get<T>();
}

template <typename T>
void read_value(const Json& json, T& value) {
  if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, bool>) {
    value = checked_number<T>(json);
  } else {
    json.get_to(value);
  }
}

template <typename T>
void read_value(const Json& json, std::optional<T>& value) {
  read_value(json, value.emplace());
}

template <typename T>
void read_value(const Json& json, std::map<std::string, T>& values) {
  for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) read_value(value, values[key]);
}

template <typename T>
void read_key(const Json& json, const char* key, T& value) {
  const auto& object = json.get_ref<const Json::object_t&>();
  if (const auto found = object.find(key); found != object.end() && !found->second.is_null()) {
    read_value(found->second, value);
  }
}

// Reads a key whose text must be one that `parse` knows.
template <typename T, typename Parse>
void read_name(const Json& json, const char* key, T& value, Parse parse) {
  std::string name;
  read_key(json, key, name);
  if (name.empty()) return;
  const auto parsed = parse(name);
  if (!parsed) throw std::invalid_argument(cat("unknown ", key, " \"", name, '"'));
  value = *parsed;
}

// For a detail: a name that a later version adds is no reason to drop the record.
template <typename Enum, size_t N>
std::optional<Enum> read_detail(const Json& json, const char* key,
                                const std::array<std::string_view, N>& names) {
  std::string name;
  read_key(json, key, name);
  return enum_named<Enum>(names, name);
}

Wait read_wait(const Json& json) {
  return read_detail<Wait>(json, "wait", kWaitNames).value_or(Wait::kUnknown);
}

}  // namespace

static void to_json(Json& json, const Note& note) { json = {{"label", note.label}, {"text", note.text}}; }
static void from_json(const Json& json, Note& note) {
  read_key(json, "label", note.label);
  read_key(json, "text", note.text);
}

static void to_json(Json& json, const Range& range) { json = Json::array({range.low, range.high}); }
static void from_json(const Json& json, Range& range) {
  range = {checked_number<int64_t>(json.at(0)), checked_number<int64_t>(json.at(1))};
}

static void to_json(Json& json, const Limit& limit) {
  json = {{"bytes", limit.bytes}, {"source", limit.source}};
}
static void from_json(const Json& json, Limit& limit) {
  read_key(json, "bytes", limit.bytes);
  read_key(json, "source", limit.source);
}

static void to_json(Json& json, const Headroom& headroom) {
  json = {{"bytes", headroom.bytes}, {"limit", headroom.limit}};
}
static void from_json(const Json& json, Headroom& headroom) {
  read_key(json, "bytes", headroom.bytes);
  read_key(json, "limit", headroom.limit);
}

static void to_json(Json& json, const OomKills& kills) {
  json = {{"machine", kills.machine}, {"counter", kills.counter}, {"count", kills.count}};
  if (kills.rose_at) json["rose_at"] = to_milliseconds(*kills.rose_at);
}
static void from_json(const Json& json, OomKills& kills) {
  read_key(json, "machine", kills.machine);
  read_key(json, "counter", kills.counter);
  read_key(json, "count", kills.count);
  read_key(json, "rose_at", kills.rose_at);
}

static void to_json(Json& json, const Estimate& estimate) {
  json = {{"low", to_milliseconds(estimate.low)},
          {"likely", to_milliseconds(estimate.likely)},
          {"high", to_milliseconds(estimate.high)}};
}
static void from_json(const Json& json, Estimate& estimate) {
  read_key(json, "low", estimate.low);
  read_key(json, "likely", estimate.likely);
  read_key(json, "high", estimate.high);
}

static void to_json(Json& json, const Outlook& outlook) {
  json = {{"step", outlook.step},
          {"seconds", to_milliseconds(outlook.seconds)},
          {"limit_bytes", outlook.limit_bytes},
          {"headroom_bytes", outlook.headroom_bytes},
          {"steps_left", or_null(outlook.steps_left)},
          {"seconds_left", outlook.seconds_left}};
}
static void from_json(const Json& json, Outlook& outlook) {
  read_key(json, "step", outlook.step);
  read_key(json, "seconds", outlook.seconds);
  read_key(json, "limit_bytes", outlook.limit_bytes);
  read_key(json, "headroom_bytes", outlook.headroom_bytes);
  read_key(json, "steps_left", outlook.steps_left);
  read_key(json, "seconds_left", outlook.seconds_left);
}

void to_json(Json& json, const Frame& frame) {
  json = {{"file", or_null(frame.file)},
          {"line", frame.line > 0 ? Json(frame.line) : Json()},
          {"function", or_null(frame.function)}};
  if (!frame.module.empty()) json.update({{"module", frame.module}, {"offset", frame.offset}});
  if (frame.user) json["user"] = true;
}

void from_json(const Json& json, Frame& frame) {
  read_key(json, "file", frame.file);
  read_key(json, "line", frame.line);
  read_key(json, "function", frame.function);
  read_key(json, "module", frame.module);
  read_key(json, "offset", frame.offset);
  read_key(json, "user", frame.user);
}

void to_json(Json& json, const Site& site) {
  json = {{"id", site.id},
          {"domain", site.domain.name()},
          {"origin", kOriginNames[static_cast<size_t>(site.origin)]},
          {"phase", or_null(site.phase)},
          {"stack", site.stack},
          {"borrowed", site.borrowed},
          {"live_bytes", site.live_bytes},
          {"grown_bytes", site.grown_bytes}};
}

void from_json(const Json& json, Site& site) {
  read_key(json, "id", site.id);
  read_name(json, "domain", site.domain, Domain::parse);
  site.origin = read_detail<Origin>(json, "origin", kOriginNames).value_or(Origin::kHeap);
  read_key(json, "phase", site.phase);
  read_key(json, "stack", site.stack);
  read_key(json, "borrowed", site.borrowed);
  read_key(json, "live_bytes", site.live_bytes);
  read_key(json, "grown_bytes", site.grown_bytes);
}

void from_json(const Json& json, SiteLevel& level) {
  read_value(json.at(0), level.id);
  read_value(json.at(1), level.live_bytes);
  read_value(json.at(2), level.grown_bytes);
}

void to_json(Json& json, const Finding& finding) {
  json = {{"id", finding.id},
          {"kind", name_of(finding.kind)},
          {"class", finding.leak_class ? Json(name_of(*finding.leak_class)) : Json()},
          {"domain", finding.domain.name()},
          {"status", finding.active ? "active" : "ended"},
          {"step", or_null(finding.step)},
          {"seconds", to_milliseconds(finding.seconds)},
          {"bytes", finding.bytes},
          {"bytes_per_step", or_null(finding.bytes_per_step)},
          {"bytes_per_second", or_null(finding.bytes_per_second)},
          {"count", finding.count},
          {"phase", or_null(finding.phase)},
          {"blame", or_null(finding.blame)},
          {"stack", finding.stack},
          {"message", finding.message},
          {"holder", or_null(finding.holder)},
          {"left", or_null(finding.left)},
          {"advice", or_null(finding.advice)},
          {"notes", finding.notes}};
  if (finding.outlook) json["forecast"] = *finding.outlook;
  if (!finding.threads.empty()) json["threads"] = finding.threads;
}

void from_json(const Json& json, Finding& finding) {
  json.at("id").get_to(finding.id);
  read_name(json, "kind", finding.kind, [](auto name) { return enum_named<Kind>(kKindNames, name); });
  finding.leak_class = read_detail<LeakClass>(json, "class", kLeakClassNames);
  read_name(json, "domain", finding.domain, Domain::parse);
  finding.active = json.at("status") != "ended";
  read_key(json, "step", finding.step);
  read_key(json, "seconds", finding.seconds);
  read_key(json, "bytes", finding.bytes);
  read_key(json, "bytes_per_step", finding.bytes_per_step);
  read_key(json, "bytes_per_second", finding.bytes_per_second);
  read_key(json, "count", finding.count);
  read_key(json, "phase", finding.phase);
  read_key(json, "blame", finding.blame);
  read_key(json, "stack", finding.stack);
  read_key(json, "message", finding.message);
  read_key(json, "holder", finding.holder);
  read_key(json, "left", finding.left);
  read_key(json, "advice", finding.advice);
  read_key(json, "notes", finding.notes);
  read_key(json, "forecast", finding.outlook);
  read_key(json, "threads", finding.threads);
}

void to_json(Json& json, const HistoryPoint& point) {
  json = {{"step", point.step}, {"seconds", to_milliseconds(point.seconds)}, {"series", point.series}};
  if (!point.phase.empty()) json["phase"] = point.phase;
}

void from_json(const Json& json, HistoryPoint& point) {
  read_key(json, "step", point.step);
  read_key(json, "seconds", point.seconds);
  read_key(json, "phase", point.phase);
  read_key(json, "series", point.series);
}

void to_json(Json& json, const Identity& identity) {
  json = {{"run_id", identity.run_id},
          {"host", identity.host},
          {"pid", identity.pid},
          {"ppid", identity.ppid},
          {"started", identity.started},
          {"rank", or_null(identity.rank)},
          {"command", identity.command},
          {"forked", identity.forked},
          {"from_launcher", identity.from_launcher}};
  if (!identity.job.empty()) json["job"] = identity.job;
  if (identity.folded > 0) json["folded"] = identity.folded;
}

void from_json(const Json& json, Identity& identity) {
  read_key(json, "run_id", identity.run_id);
  read_key(json, "host", identity.host);
  read_key(json, "pid", identity.pid);
  read_key(json, "ppid", identity.ppid);
  read_key(json, "started", identity.started);
  read_key(json, "rank", identity.rank);
  read_key(json, "command", identity.command);
  read_key(json, "job", identity.job);
  read_key(json, "forked", identity.forked);
  read_key(json, "from_launcher", identity.from_launcher);
  read_key(json, "folded", identity.folded);
}

void to_json(Json& json, const Progress& progress) {
  json = {{"seconds", to_milliseconds(progress.seconds)},
          {"steps", progress.steps},
          {"step_source", or_null(progress.step_source)},
          {"phase", or_null(progress.phase)},
          {"label", or_null(progress.label)},
          {"bytes", progress.bytes},
          {"limits", progress.limits},
          {"dropped", progress.dropped}};
  if (!progress.headroom.empty()) json["headroom"] = progress.headroom;
  if (progress.oom_kills) json["oom_kills"] = *progress.oom_kills;
}

void from_json(const Json& json, Progress& progress) {
  read_key(json, "seconds", progress.seconds);
  read_key(json, "steps", progress.steps);
  read_key(json, "step_source", progress.step_source);
  read_key(json, "phase", progress.phase);
  read_key(json, "label", progress.label);
  read_key(json, "bytes", progress.bytes);
  read_key(json, "limits", progress.limits);
  read_key(json, "dropped", progress.dropped);
  read_key(json, "headroom", progress.headroom);
  read_key(json, "oom_kills", progress.oom_kills);
}

void to_json(Json& json, const Ending& ending) {
  json = {{"exit_code", or_null(ending.exit_code)}, {"signal", or_null(ending.signal)}};
  if (!ending.oom_kills.empty()) json["oom_kills"] = ending.oom_kills;
}

void from_json(const Json& json, Ending& ending) {
  read_key(json, "exit_code", ending.exit_code);
  read_key(json, "signal", ending.signal);
  read_key(json, "oom_kills", ending.oom_kills);
}

void to_json(Json& json, const ThreadGroup& group) {
  json = {{"who", group.who}, {"count", group.count}, {"wait", name_of(group.wait)}, {"stack", group.stack}};
}

void from_json(const Json& json, ThreadGroup& group) {
  read_key(json, "who", group.who);
  read_key(json, "count", group.count);
  group.wait = read_wait(json);
  read_key(json, "stack", group.stack);
}

static void to_json(Json& json, const ThreadView& thread) {
  json = {{"tid", thread.tid},
          {"name", thread.name},
          {"wait", name_of(thread.wait)},
          {"lock_holder", thread.lock_holder},
          {"stack", thread.stack}};
}

static void from_json(const Json& json, ThreadView& thread) {
  read_key(json, "tid", thread.tid);
  read_key(json, "name", thread.name);
  thread.wait = read_wait(json);
  read_key(json, "lock_holder", thread.lock_holder);
  read_key(json, "stack", thread.stack);
}

void to_json(Json& json, const ProcessView& view) {
  json = {{"roll", view.roll},
          {"host", view.host},
          {"pid", view.pid},
          {"ppid", view.ppid},
          {"rank", or_null(view.rank)},
          {"label", or_null(view.label)},
          {"forked", view.forked},
          {"steps", view.steps},
          {"seconds_since_step", or_null(view.seconds_since_step)},
          {"threads", view.threads}};
}

void from_json(const Json& json, ProcessView& view) {
  read_key(json, "roll", view.roll);
  read_key(json, "host", view.host);
  read_key(json, "pid", view.pid);
  read_key(json, "ppid", view.ppid);
  read_key(json, "rank", view.rank);
  read_key(json, "label", view.label);
  read_key(json, "forked", view.forked);
  read_key(json, "steps", view.steps);
  read_key(json, "seconds_since_step", view.seconds_since_step);
  read_key(json, "threads", view.threads);
}

Json public_json(const Finding& finding, const Identity& identity) {
  Json json = finding;
  json.update({{"host", identity.host}, {"pid", identity.pid}, {"rank", or_null(identity.rank)}});
  return json;
}

std::string json_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace memvigil
