#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "base/hash.h"
#include "base/units.h"
#include "record/json.h"
#include "record/run_file.h"

namespace memvigil {
namespace {

constexpr size_t kAppendLimit = 128 * kKiB;
constexpr size_t kMostSignals = 256;

std::string record_line(const char* type, Json fields) {
  fields["type"] = type;
  return json_text(fields) + '\n';
}

std::string levels_line(const std::vector<Site>& sites) {
  Json levels = Json::array();
  for (const Site& site : sites) levels.push_back({site.id, site.live_bytes, site.grown_bytes});
  return record_line("levels", {{"sites", std::move(levels)}});
}

// A site may get its names later than it is first written.
uint64_t hash_names(const Stack& stack) {
  uint64_t hash = 0;
  for (const Frame& frame : stack)
    hash = hash_text(frame.function, hash_text(frame.source, hash_text(frame.package, hash)));
  return hash | 1;
}

std::string peaks_line(const std::vector<Peak>& peaks) { return record_line("peaks", {{"peaks", peaks}}); }

std::string standstill_line(const std::optional<Standstill>& standstill) {
  return record_line("standstill", standstill ? Json(*standstill) : Json::object());
}

}  // namespace

std::string encode_fault(const std::string& fault) { return record_line("fault", {{"message", fault}}); }

std::string encode_run_file(const ProcessRecord& record) {
  Json header = record.identity;
  header["format"] = kRunFileFormat;
  std::string text = record_line("process", std::move(header));
  for (const Finding& finding : record.findings) text += record_line("finding", finding);
  text += record_line("progress", record.progress);
  if (!record.peaks.empty()) text += peaks_line(record.peaks);
  for (const Site& site : record.sites) text += record_line("site", site);
  for (const HistoryPoint& point : record.history.points()) text += record_line("point", point);
  if (record.standstill) text += standstill_line(record.standstill);
  for (const SignalEvent& event : record.signals) text += record_line("signal", event);
  if (!record.fault.empty()) text += encode_fault(record.fault);
  if (record.ending) text += record_line("end", *record.ending);
  return text;
}

RunFileEncoder::RunFileEncoder(Identity identity) : record_{.identity = std::move(identity)} {
  record_.progress.role = role_of({.is_forked = record_.identity.forked});
}

void RunFileEncoder::set_rank(int rank) {
  const std::lock_guard lock(record_mutex_);
  if (std::exchange(record_.identity.rank, rank) != rank) start_over();
}

void RunFileEncoder::set_progress(Progress progress) {
  const std::lock_guard lock(record_mutex_);
  record_.progress = std::move(progress);
  pending_ += record_line("progress", record_.progress);
}

void RunFileEncoder::add_point(HistoryPoint point) {
  const std::lock_guard lock(record_mutex_);
  pending_ += record_line("point", point);
  record_.history.add(std::move(point));
}

void RunFileEncoder::set_sites(std::vector<Site> sites) {
  const std::lock_guard lock(record_mutex_);
  for (const Site& site : sites) {
    const uint64_t names = hash_names(site.stack);
    if (std::exchange(written_sites_[site.id], names) != names) pending_ += record_line("site", site);
  }
  pending_ += levels_line(sites);
  record_.sites = std::move(sites);
}

void RunFileEncoder::set_peaks(std::vector<Peak> peaks) {
  const std::lock_guard lock(record_mutex_);
  pending_ += peaks_line(peaks);
  record_.peaks = std::move(peaks);
}

void RunFileEncoder::put_finding(const Finding& finding) {
  const std::lock_guard lock(record_mutex_);
  const auto known = std::ranges::find(record_.findings, finding.id, &Finding::id);
  if (known == record_.findings.end()) {
    record_.findings.push_back(finding);
  } else {
    *known = finding;
  }
  pending_ += record_line("finding", finding);
}

void RunFileEncoder::set_standstill(std::optional<Standstill> standstill) {
  const std::lock_guard lock(record_mutex_);
  record_.standstill = std::move(standstill);
  pending_ += standstill_line(record_.standstill);
}

void RunFileEncoder::add_signal(const SignalEvent& event) {
  const std::lock_guard lock(record_mutex_);
  if (record_.signals.size() == kMostSignals) record_.signals.erase(record_.signals.begin());
  record_.signals.push_back(event);
  pending_ += record_line("signal", event);
}

void RunFileEncoder::set_fault(const std::string& fault) {
  const std::lock_guard lock(record_mutex_);
  if (std::exchange(record_.fault, fault) != fault) pending_ += encode_fault(fault);
}

void RunFileEncoder::set_ending(const Ending& ending) {
  const std::lock_guard lock(record_mutex_);
  record_.ending = ending;
  pending_ += record_line("end", ending);
}

RunFileUpdate RunFileEncoder::take_update() {
  appended_bytes_ += pending_.size();
  std::string text = std::exchange(pending_, {});
  if (!needs_snapshot_ && appended_bytes_ <= kAppendLimit) return {std::move(text), false};
  needs_snapshot_ = false;
  appended_bytes_ = 0;
  written_sites_.clear();
  for (const Site& site : record_.sites) written_sites_[site.id] = hash_names(site.stack);
  return {encode_run_file(record_), true};
}

}  // namespace memvigil
