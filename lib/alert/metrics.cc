#include "alert/metrics.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/text.h"
#include "base/units.h"

namespace memvigil {
namespace {

enum class Metric : uint8_t { kBytes, kLimit, kSteps, kFindings, kLeakRate, kItemLeakRate, kUpdated };

struct MetricName {
  std::string_view name;
  std::string_view help;
};

constexpr std::array<MetricName, 7> kMetricNames{{
    {"memvigil_memory_bytes", "Memory of a process, by domain and by how it is counted."},
    {"memvigil_limit_bytes", "The limit of a domain, which several processes may share."},
    {"memvigil_step", "The step that a process has reached."},
    {"memvigil_active_findings", "Findings that are active, by kind."},
    {"memvigil_leak_bytes_per_second", "The rate of the active leaks that are blamed on a line."},
    {"memvigil_leak_items_per_second", "The same for leaks of descriptors and threads."},
    {"memvigil_updated_timestamp_seconds", "When these figures were taken."},
}};

std::string metric_label(std::string_view name, std::string_view value) {
  std::string label = cat(name, "=\"");
  for (const char letter : printable(value)) {
    if (letter == '\\' || letter == '"') label += '\\';
    label += letter;
  }
  return label + '"';
}

// The format wants each metric's samples together, and no two with the same labels.
class Samples {
 public:
  void add_process(const ProcessRecord& process) {
    const Identity& identity = process.identity;
    process_labels_ = cat(metric_label("run", identity.run_id), ',', metric_label("host", identity.host), ',',
                          metric_label("pid", cat(identity.pid)),
                          identity.rank ? cat(',', metric_label("rank", cat(*identity.rank))) : "");
    for (const auto& [series, bytes] : process.progress.bytes) {
      const size_t dot = series.find('.');
      const std::string view = dot == std::string::npos ? "live" : series.substr(dot + 1);
      at(Metric::kBytes, {metric_label("domain", series.substr(0, dot)), metric_label("view", view)}) =
          static_cast<double>(bytes);
    }
    for (const auto& [domain, limit] : process.progress.limits) {
      at(Metric::kLimit, {metric_label("domain", domain)}) = static_cast<double>(limit.bytes);
    }
    at(Metric::kSteps, {}) = static_cast<double>(process.progress.steps);
    at(Metric::kUpdated, {}) = identity.started + process.progress.seconds;
    add_findings(process.findings);
  }

  std::string text() const {
    std::string out;
    for (const auto& [metric, samples] : samples_) {
      const auto& [name, help] = kMetricNames[static_cast<size_t>(metric)];
      out += cat("# HELP ", name, ' ', help, "\n# TYPE ", name, " gauge\n");
      for (const auto& [labels, value] : samples)
        out +=
            cat(name, '{', labels, "} ", format_fixed(value, metric == Metric::kItemLeakRate ? 4 : 0), '\n');
    }
    return out;
  }

 private:
  void add_findings(const std::vector<Finding>& findings) {
    for (const std::string_view kind : kKindNames) at(Metric::kFindings, {metric_label("kind", kind)}) = 0;
    for (const Finding& finding : findings) {
      if (!finding.active) continue;
      if (!finding.is_note()) at(Metric::kFindings, {metric_label("kind", name_of(finding.kind))}) += 1;
      if (finding.kind != Kind::kLeak || !finding.bytes_per_second) continue;
      const Frame blame = finding.blame.value_or(Frame());
      const std::string site =
          blame.file.empty() ? blame.function : cat(base_name(blame.file), ':', blame.line);
      at(finding.domain.counts_items() ? Metric::kItemLeakRate : Metric::kLeakRate,
         {metric_label("domain", finding.domain.name()), metric_label("site", site)}) +=
          *finding.bytes_per_second;
    }
  }

  double& at(Metric metric, std::initializer_list<std::string> labels) {
    std::string all_labels = process_labels_;
    for (const std::string& label : labels) all_labels += cat(',', label);
    return samples_[metric][all_labels];
  }

  std::map<Metric, std::map<std::string, double>> samples_;
  std::string process_labels_;
};

}  // namespace

std::string prometheus_text(std::span<const ProcessRecord> processes) {
  Samples samples;
  for (const ProcessRecord& process : processes) {
    if (process.identity.folded == 0) samples.add_process(process);
  }
  return samples.text();
}

}  // namespace memvigil
