#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "base/text.h"
#include "record/json.h"
#include "record/point_reader.h"
#include "record/run_file.h"

namespace memvigil {
namespace {

constexpr size_t kMaxProblems = 5;
constexpr size_t kMaxParsedStacks = 1024;

// The text of the stack in a site's line, if the line is laid out as the encoder does it.
std::string_view stack_text_of(std::string_view line) {
  constexpr std::string_view kBefore = R"(,"stack":)";
  constexpr std::string_view kAfter = R"(,"type":"site"})";
  if (!line.ends_with(kAfter)) return {};
  line.remove_suffix(kAfter.size());
  const size_t start = line.find(kBefore);
  return start == std::string_view::npos ? std::string_view() : line.substr(start + kBefore.size());
}

// For a file that does not say, as those of earlier releases do not.
ProcessRole implied_role(const ProcessRecord& process) {
  const Progress& progress = process.progress;
  return role_of({.loads_data = progress.label.starts_with("loader worker"),
                  .has_steps = progress.steps > 0,
                  .parent_has_steps = process.identity.folded > 0,
                  .is_forked = process.identity.forked});
}

// Folds records into a process. A later record replaces an earlier one about the same thing.
class RecordFolder {
 public:
  explicit RecordFolder(Identity identity) : record_{.identity = std::move(identity)} {}

  void add(std::string_view text, ParsedStacks* parsed_stacks) {
    if (auto point = text.ends_with(R"("type":"point"})") ? read_point(text) : std::nullopt)
      return record_.history.add(std::move(*point));
    const std::string_view stack = parsed_stacks != nullptr ? stack_text_of(text) : "";
    if (stack.empty()) return add(Json::parse(text));
    auto parsed = parsed_stacks->find(stack);
    if (parsed == parsed_stacks->end()) {
      const Json frames = Json::parse(stack, nullptr, false);
      if (!frames.is_array()) return add(Json::parse(text));
      if (parsed_stacks->size() == kMaxParsedStacks) parsed_stacks->clear();
      parsed = parsed_stacks->emplace(stack, frames.get<Stack>()).first;
    }
    auto site = Json::parse(cat(std::string_view(text.begin(), stack.begin()), "[]}")).get<Site>();
    site.stack = parsed->second;
    add_site(std::move(site));
  }

  ProcessRecord finish() {
    if (!states_role_) record_.progress.role = implied_role(record_);
    for (const uint64_t id : current_sites_) {
      if (auto site = sites_.extract(id)) record_.sites.push_back(std::move(site.mapped()));
    }
    return std::move(record_);
  }

 private:
  void add(const Json& line) {
    const auto& type = line.at("type").get_ref<const std::string&>();
    if (type == "point") {
      record_.history.add(line.get<HistoryPoint>());
    } else if (type == "progress") {
      record_.progress = line.get<Progress>();
      states_role_ = line.contains("role");
    } else if (type == "site") {
      add_site(line.get<Site>());
    } else if (type == "levels") {
      set_levels(line.at("sites"));
    } else if (type == "finding") {
      put_finding(line.get<Finding>());
    } else if (type == "peaks") {
      record_.peaks = line.at("peaks").get<std::vector<Peak>>();
    } else if (type == "standstill") {
      record_.standstill = line.get<Standstill>();
      if (record_.standstill->view.threads.empty()) record_.standstill.reset();
    } else if (type == "signal") {
      record_.signals.push_back(line.get<SignalEvent>());
    } else if (type == "fault") {
      record_.fault = line.at("message").get<std::string>();
    } else if (type == "end") {
      record_.ending = line.get<Ending>();
    } else if (type.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") != std::string::npos) {
      // A later memvigil may add types, but none with such a name.
      throw std::invalid_argument(cat("unknown type \"", type, '"'));
    }
  }

  void add_site(Site site) {
    const uint64_t id = site.id;
    current_sites_.push_back(id);
    sites_[id] = std::move(site);
  }

  void set_levels(const Json& levels) {
    const auto rows = levels.get<std::vector<SiteLevel>>();
    current_sites_.clear();
    for (const SiteLevel& row : rows) {
      const auto site = sites_.find(row.id);
      if (site == sites_.end()) continue;
      site->second.live_bytes = row.live_bytes;
      site->second.grown_bytes = row.grown_bytes;
      current_sites_.push_back(row.id);
    }
  }

  void put_finding(Finding finding) {
    const auto [entry, is_new] = finding_index_.try_emplace(finding.id, record_.findings.size());
    if (is_new) record_.findings.emplace_back();
    record_.findings[entry->second] = std::move(finding);
  }

  ProcessRecord record_;
  bool states_role_ = false;
  std::map<uint64_t, Site> sites_;
  std::vector<uint64_t> current_sites_;
  std::map<std::string, size_t> finding_index_;
};

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

// Most of what is appended to a file is progress, levels and peaks, of which only the last counts.
class ReplacedLines {
 public:
  explicit ReplacedLines(std::string_view text) {
    last_.fill(text.data());
    while (text.find('\n') != std::string_view::npos) {
      const std::string_view line = take_line(text);
      for (size_t type = 0; type < kEndings.size(); ++type) {
        if (line.ends_with(kEndings[type])) last_[type] = line.data();
      }
    }
  }

  // `line` lies within that text.
  bool contains(std::string_view line) const {
    for (size_t type = 0; type < kEndings.size(); ++type) {
      if (line.data() + line.size() < last_[type] && line.ends_with(kEndings[type])) return true;
    }
    return false;
  }

 private:
  static constexpr std::array<std::string_view, 3> kEndings{R"(,"type":"progress"})", R"(,"type":"levels"})",
                                                            R"(,"type":"peaks"})"};

  std::array<const char*, kEndings.size()> last_{};
};

// nlohmann's messages start with a code, and may end with much of the input.
std::string_view cause_of(const std::exception& error) {
  std::string_view cause = error.what();
  if (contains(cause, "parse_error")) return "it is not valid JSON";
  if (cause.starts_with("[json.")) cause.remove_prefix(cause.find(' ') + 1);
  return cause.substr(0, 160);
}

Identity decode_header(std::string_view line) {
  const Json header = Json::parse(line, nullptr, false);
  if (!header.is_object() || !header.contains("type") || header["type"] != "process" ||
      !header.contains("format") || !header["format"].is_number_integer()) {
    const bool damaged = contains(line, R"("run_id")") && contains(line, R"("ppid")");
    throw std::invalid_argument(damaged ? "line 1 is corrupt, so the file was skipped"
                                        : "not a memvigil run file: the first line is no process record");
  }
  if (header["format"] > kRunFileFormat) {
    throw std::invalid_argument(cat("written in format ", header["format"].dump(),
                                    ", and this memvigil reads up to ", kRunFileFormat,
                                    ": upgrade memvigil"));
  }
  try {
    return header.get<Identity>();
  } catch (const std::exception& error) {
    throw std::invalid_argument(cat("line 1 is corrupt, so the file was skipped: ", cause_of(error)));
  }
}

DecodedRunFile decode_lines(std::string_view text, ParsedStacks* parsed_stacks,
                            const ReplacedLines* replaced) {
  text = text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  if (text.empty()) return {.problems = {"the file is empty"}};
  std::optional<RecordFolder> folder;
  try {
    folder.emplace(decode_header(take_line(text)));
  } catch (const std::exception& error) {
    return {.problems = {std::string(cause_of(error))}};
  }

  DecodedRunFile decoded;
  const bool ends_whole = text.ends_with('\n');
  size_t corrupt = 0;
  for (size_t number = 2; !text.empty(); ++number) {
    const std::string_view line = trim(take_line(text));
    if (line.empty() || (replaced != nullptr && replaced->contains(line))) continue;
    try {
      folder->add(line, parsed_stacks);
    } catch (const std::exception& error) {
      const bool torn = text.empty() && !ends_whole;
      if (!torn && ++corrupt <= kMaxProblems) {
        decoded.problems.push_back(cat("line ", number, " is corrupt and was skipped: ", cause_of(error)));
      }
    }
  }
  if (corrupt > kMaxProblems)
    decoded.problems.push_back(cat(corrupt - kMaxProblems, " more lines are corrupt"));
  decoded.record = folder->finish();
  return decoded;
}

}  // namespace

DecodedRunFile decode_run_file(std::string_view text, ParsedStacks* parsed_stacks) {
  const ReplacedLines replaced(text);
  DecodedRunFile decoded = decode_lines(text, parsed_stacks, &replaced);
  // A line that is corrupt replaces nothing.
  if (!decoded.problems.empty()) return decode_lines(text, parsed_stacks, nullptr);
  return decoded;
}

}  // namespace memvigil
