#include "stack/modules.h"

#include <link.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <span>

#include "base/files.h"
#include "base/fork_reset.h"
#include "base/sync.h"
#include "base/text.h"
#include "stack/loader_gate.h"
#include "stack/native_unwind.h"
#include "stack/unwind_tables.h"

namespace memvigil {
namespace {

struct UnloadedModule {
  Module module;
  uint32_t last_generation;
};

constexpr size_t kMaxUnloaded = 256;

constinit std::atomic<uint32_t> current_generation = 0;
constinit Mutex unloaded_mutex;
constinit std::vector<UnloadedModule>* unloaded_modules = nullptr;

// Empty while a fork is under way.
std::vector<Module> ask_loader() {
  std::vector<Module> modules;
  const auto add = [](dl_phdr_info* info, size_t, void* list) noexcept {
    try {
      for (const auto& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
        if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
        const uintptr_t start = info->dlpi_addr + segment.p_vaddr;
        static_cast<std::vector<Module>*>(list)->push_back(
            {info->dlpi_name, start, start + segment.p_memsz, segment.p_offset});
      }
      return 0;
    } catch (const std::bad_alloc&) {
      return 1;
    }
  };
  if (const LoaderVisit visit; visit) dl_iterate_phdr(add, &modules);
  return modules;
}

}  // namespace

std::vector<Module> read_loaded_modules() {
  std::vector<Module> modules;
  // An emulator translates only the first of these, which is empty once the main thread has ended.
  std::string maps = read_file("/proc/self/maps").value_or("");
  if (maps.empty()) maps = read_file("/proc/thread-self/maps").value_or("");
  for (const std::string_view line : split(maps, "\n")) {
    const size_t path = line.find('/');
    if (path == std::string_view::npos || !contains(line.substr(0, path), "xp ")) continue;
    const auto fields = split(line.substr(0, path), " ");
    const auto number = [](std::string_view text) {
      return static_cast<uint64_t>(parse_integer(text, 16).value_or(0));
    };
    const size_t dash = fields.at(0).find('-');
    modules.push_back({std::string(line.substr(path)), number(fields[0].substr(0, dash)),
                       number(fields[0].substr(dash + 1)), number(fields.at(2))});
  }
  return modules;
}

uint32_t module_generation() { return current_generation.load(std::memory_order_relaxed); }

std::optional<Module> find_unloaded_module(uintptr_t address, uint32_t generation) {
  if (generation == module_generation()) return std::nullopt;
  const std::lock_guard lock(unloaded_mutex);
  if (unloaded_modules == nullptr) return std::nullopt;
  for (const auto& [module, last_generation] : *unloaded_modules) {
    if (last_generation >= generation && module.holds(address)) return module;
  }
  return std::nullopt;
}

UnloadWatch::UnloadWatch() : before_(ask_loader()) {}

void UnloadWatch::finish() {
  if (const LoaderVisit visit; visit) note_unloaded_modules();
  const std::vector<Module> after = ask_loader();
  if (before_.empty() || after.empty()) return forget_unwind_rules();
  std::erase_if(before_, [&](const Module& module) {
    return std::ranges::find(after, module.start, &Module::start) != after.end();
  });
  if (before_.empty()) return;
  forget_unwind_rules();
  const std::lock_guard lock(unloaded_mutex);
  if (unloaded_modules == nullptr) unloaded_modules = new std::vector<UnloadedModule>;
  for (Module& module : before_) {
    // A plugin that is loaded again and again takes one entry.
    std::erase_if(*unloaded_modules, [&](const UnloadedModule& old) { return old.module == module; });
    if (unloaded_modules->size() == kMaxUnloaded) unloaded_modules->erase(unloaded_modules->begin());
    unloaded_modules->push_back({std::move(module), module_generation()});
  }
  ++current_generation;
}

[[gnu::init_priority(ForkReset::kPriority)]] static const ForkReset modules_reset([] {
  if (unloaded_mutex.reset_after_fork()) unloaded_modules = nullptr;
});

}  // namespace memvigil
