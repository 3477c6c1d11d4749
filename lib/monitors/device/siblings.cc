#include "monitors/device/siblings.h"

#include <algorithm>
#include <memory>

#include "base/files.h"
#include "base/text.h"
#include "probe/identity.h"
#include "probe/proc.h"
#include "record/run_file.h"

namespace memvigil {
namespace {

constexpr double kPatience = 1;

std::optional<DeviceSibling> sibling_in(const ProcessRecord& process, const std::string& gpu) {
  const Progress& progress = process.progress;
  const auto known = std::ranges::find(progress.gpus, gpu, [](const auto& entry) { return entry.second; });
  if (known == progress.gpus.end() || process.ending) return std::nullopt;
  const auto bytes = [&](const std::string& series) {
    const auto found = progress.bytes.find(series);
    return found == progress.bytes.end() ? 0 : found->second;
  };
  const std::string& device = known->first;
  const int64_t live = bytes(device);
  const int64_t held = std::max(bytes(device + ".reserved"), live);
  return DeviceSibling{
      process.identity.pid, process.identity.rank, progress.steps > 0, held,
      std::max<int64_t>(held - live - bytes(device + ".stranded") - bytes(device + ".private"), 0)};
}

std::vector<DeviceSibling> read_from(const std::string& directory, const Identity& own,
                                     const std::string& gpu) {
  std::vector<DeviceSibling> siblings;
  for (const std::string& name : list_directory(directory)) {
    const auto pid = pid_in_run_file_name(name, own.host);
    if (!pid || pid == own.pid || !name.ends_with(kRunFileSuffix) ||
        read_process_stat(*pid).value_or(ProcessStat{.state = 'Z'}).state == 'Z')
      continue;
    const auto record = decode_run_file(read_file(cat(directory, '/', name)).value_or("")).record;
    const bool is_of_job = record && (record->identity.run_id == own.run_id ||
                                      (!own.job.empty() && record->identity.job == own.job));
    if (const auto sibling = is_of_job ? sibling_in(*record, gpu) : std::nullopt)
      siblings.push_back(*sibling);
  }
  std::ranges::sort(siblings, std::greater(), &DeviceSibling::held);
  return siblings;
}

}  // namespace

std::vector<DeviceSibling> read_siblings(const PeerContext& peers, const std::string& gpu) {
  const auto siblings = std::make_shared<std::vector<DeviceSibling>>();
  peers.disk_queue.post_first([siblings, directory = peers.run_directory, own = peers.identity, gpu] {
    *siblings = read_from(directory, own, gpu);
  });
  return peers.disk_queue.flush(kPatience) ? std::move(*siblings) : std::vector<DeviceSibling>();
}

}  // namespace memvigil
