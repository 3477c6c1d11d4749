#pragma once

#include <string>

#include "model/process.h"
#include "record/fields.h"

// The JSON form of the model, shared by run files, reports and the C ABI.
namespace memvigil {

// A row of a "levels" record.
struct SiteLevel {
  uint64_t id = 0;
  int64_t live_bytes = 0;
  int64_t grown_bytes = 0;
};

void list_fields(Fields& fields, Limit& limit);
void list_fields(Fields& fields, Frame& frame);
void list_fields(Fields& fields, Site& site);
void list_fields(Fields& fields, ForwardPass& pass);
void list_fields(Fields& fields, Peak& peak);
void list_fields(Fields& fields, Finding& finding);
void list_fields(Fields& fields, HistoryPoint& point);
void list_fields(Fields& fields, Identity& identity);
void list_fields(Fields& fields, Progress& progress);
void list_fields(Fields& fields, Ending& ending);
void list_fields(Fields& fields, ThreadGroup& group);
void list_fields(Fields& fields, ProcessView& view);
void list_fields(Fields& fields, CollectiveLog& log);
void list_fields(Fields& fields, Standstill& standstill);
void list_fields(Fields& fields, SignalEvent& event);

void to_json(Json& json, const Domain& domain);
void from_json(const Json& json, Domain& domain);
void from_json(const Json& json, SiteLevel& level);

// A finding with the host and pid of its process, as users see it.
Json public_json(const Finding& finding, const Identity& identity);

// Gives a process's JSON the keys "peak" and "peaks".
void add_peaks(Json& process, const std::vector<Peak>& peaks);

// Invalid UTF-8 in users' text becomes U+FFFD. A negative indent gives one line.
std::string json_text(const Json& json, int indent = -1);

// The responsible call beneath the user's line, or null.
Json library_json(const Stack& stack);

}  // namespace memvigil
