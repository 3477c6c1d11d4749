#include "cli/job_environment.h"

#include <absl/status/statusor.h>
#include <absl/strings/str_join.h>

#include <cstdlib>
#include <vector>

#include "base/options.h"
#include "base/text.h"
#include "cli/install_layout.h"
#include "probe/limits.h"

namespace memvigil {
namespace {

std::string variable_value(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void prepend_path(const char* name, const std::string& path, EnvironmentChanges& changes) {
  const std::string rest = variable_value(name);
  changes[name] = rest.empty() ? path : cat(path, ':', rest);
}

absl::StatusOr<std::string> find_allocator(const std::string& name) {
  if (contains(name, "/")) {
    if (std::filesystem::is_regular_file(name)) return std::filesystem::absolute(name).string();
    return absl::NotFoundError(cat("--allocator \"", name, "\": no such file"));
  }
  const bool is_tcmalloc = lowercase(name) == "tcmalloc";
  if (!is_tcmalloc && lowercase(name) != "jemalloc") {
    return absl::InvalidArgumentError(
        cat("--allocator \"", name, "\": expected tcmalloc, jemalloc or a path"));
  }
  const std::string file = is_tcmalloc ? "libtcmalloc_minimal.so.4" : "libjemalloc.so.2";
  const std::string conda = variable_value("CONDA_PREFIX");
  const std::string folders =
      cat(variable_value("LD_LIBRARY_PATH"), ':', conda.empty() ? "" : conda + "/lib",
          ":/usr/local/lib:/usr/lib/x86_64-linux-gnu:/usr/lib/aarch64-linux-gnu:/usr/lib64:/usr/lib");
  for (const std::string_view folder : split(folders, ":")) {
    if (const auto path = std::filesystem::path(folder) / file; std::filesystem::exists(path))
      return path.string();
  }
  return absl::NotFoundError(
      cat("--allocator ", name, ": ", file, " is not installed. Install ",
          is_tcmalloc ? "libtcmalloc-minimal4 (conda: gperftools)" : "libjemalloc2 (conda: jemalloc)",
          ", or give its path"));
}

}  // namespace

absl::Status add_preload(const std::string& allocator, EnvironmentChanges& changes) {
  const std::filesystem::path library = library_path();
  if (!std::filesystem::exists(library))
    return absl::NotFoundError(cat(library.string(), " is missing: install memvigil again"));
  if (contains(library.string(), ":")) {
    return absl::InvalidArgumentError(
        cat("the loader cannot preload from a path with a colon: ", library.string()));
  }
  std::vector<std::string> preloads{library};
  // LD_PRELOAD splits at spaces, and the search path does not.
  if (contains(preloads[0], " ")) {
    preloads[0] = library.filename();
    prepend_path("LD_LIBRARY_PATH", library.parent_path(), changes);
  }
  if (!allocator.empty()) {
    const auto path = find_allocator(allocator);
    if (!path.ok()) return path.status();
    preloads.push_back(*path);
  }
  const std::string inherited = variable_value("LD_PRELOAD");
  for (const std::string_view other : split(inherited, ": ")) {
    if (base_name(other) != library.filename().string()) preloads.emplace_back(other);
  }
  changes["LD_PRELOAD"] = absl::StrJoin(preloads, ":");
  if (const auto limit = smallest(read_host_budgets(find_own_memory_cgroups(), {}, std::nullopt)))
    changes[kLaunchersLimitVariable] = cat(limit->bytes);
  return absl::OkStatus();
}

void add_python_hooks(EnvironmentChanges& changes) {
  prepend_path("PYTHONPATH", python_boot_path(), changes);
  changes[kPythonHooksVariable] = python_boot_path();
}

}  // namespace memvigil
