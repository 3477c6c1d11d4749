#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>

#include "model/process.h"

// The JSON form of the model, shared by run files, reports and the C ABI. Reading throws on a value of
// the wrong type; a missing key keeps its default, and an unknown key is passed over.
namespace memvigil {

using Json = nlohmann::json;

// A row of a "levels" record.
struct SiteLevel {
  uint64_t id = 0;
  int64_t live_bytes = 0;
  int64_t grown_bytes = 0;
};

void to_json(Json& json, const Frame& frame);
void to_json(Json& json, const Site& site);
void to_json(Json& json, const Finding& finding);
void to_json(Json& json, const HistoryPoint& point);
void to_json(Json& json, const Identity& identity);
void to_json(Json& json, const Progress& progress);
void to_json(Json& json, const Ending& ending);
void to_json(Json& json, const ThreadGroup& group);
void to_json(Json& json, const ProcessView& view);

void from_json(const Json& json, Frame& frame);
void from_json(const Json& json, Site& site);
void from_json(const Json& json, SiteLevel& level);
void from_json(const Json& json, Finding& finding);
void from_json(const Json& json, HistoryPoint& point);
void from_json(const Json& json, Identity& identity);
void from_json(const Json& json, Progress& progress);
void from_json(const Json& json, Ending& ending);
void from_json(const Json& json, ThreadGroup& group);
void from_json(const Json& json, ProcessView& view);

// A finding with the host and pid of its process, as users see it.
Json public_json(const Finding& finding, const Identity& identity);

// Invalid UTF-8 in users' text becomes U+FFFD. A negative indent gives one line.
std::string json_text(const Json& json, int indent = -1);

}  // namespace memvigil
