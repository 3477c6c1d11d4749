#include "detect/descriptor_kinds.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "detect/growth/policy.h"

namespace memvigil {
namespace {

constexpr std::string_view kDeleted = " (deleted)";
constexpr std::string_view kSharedMemory = "segments of shared memory";

std::string broad_kind(std::string_view target) {
  constexpr std::string_view kNameless = "anon_inode:";
  if (target.starts_with("/dev/shm/") || target.starts_with("/memfd:")) return std::string(kSharedMemory);
  if (target.starts_with(kNameless)) return cat("of the kind ", target.substr(kNameless.size()));
  if (!target.starts_with('/')) return cat(target.substr(0, target.find(':')), 's');
  return target.ends_with(kDeleted) ? "deleted files" : "files";
}

std::string kind_by_folder(std::string_view target) {
  const std::string kind = broad_kind(target);
  return kind.ends_with("files") ? cat(kind, " in ", target.substr(0, std::max<size_t>(target.rfind('/'), 1)))
                                 : kind;
}

std::string kind_by_file(std::string_view target) {
  return broad_kind(target) == "files" ? cat("of one file, ", target) : kind_by_folder(target);
}

}  // namespace

std::optional<DescriptorKind> find_common_kind(std::span<const OpenDescriptor> kept) {
  for (const auto kind_of : {kind_by_file, kind_by_folder, broad_kind}) {
    std::map<std::string, double> counts;
    for (const OpenDescriptor& descriptor : kept) {
      const std::string kind = kind_of(descriptor.target);
      if (++counts[kind] >= growth::kMostShare * static_cast<double>(kept.size()))
        return DescriptorKind{kind, kind == kSharedMemory};
    }
  }
  return std::nullopt;
}

std::optional<Shards> find_shards(std::span<const OpenDescriptor> kept, std::span<const OpenDescriptor> all) {
  constexpr int64_t kMostEach = 3;
  std::map<std::string, int64_t> times_open;
  for (const OpenDescriptor& descriptor : kept) {
    const std::string& path = descriptor.target;
    const bool is_stored = path.starts_with('/') && !path.ends_with(kDeleted) && !path.starts_with("/proc/");
    if (!is_stored || !descriptor.is_read_only) return std::nullopt;
    times_open[path] = 0;
  }
  for (const OpenDescriptor& descriptor : all) {
    if (const auto file = times_open.find(descriptor.target); file != times_open.end()) ++file->second;
  }
  if (times_open.size() < 2) return std::nullopt;
  Shards shards;
  for (const auto& [path, times] : times_open) {
    shards.paths.push_back(path);
    shards.descriptors_each = std::max(shards.descriptors_each, times);
  }
  // The newest may be only half open.
  const auto others =
      std::ranges::count_if(times_open, [&](auto& file) { return file.second != shards.descriptors_each; });
  return others <= 1 && shards.descriptors_each <= kMostEach ? std::optional(shards) : std::nullopt;
}

}  // namespace memvigil
