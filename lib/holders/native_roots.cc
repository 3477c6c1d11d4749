#include "holders/native_roots.h"

#include <link.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "base/text.h"
#include "stack/demangle.h"
#include "stack/elf_file.h"
#include "stack/loader_gate.h"

namespace memvigil {
namespace {

using Storage = NativeRoots::Storage;

const uintptr_t loading_thread = pthread_self();

struct LoadedBinary {
  std::string path;
  uintptr_t base = 0;
  std::vector<AddressRange> data;
  size_t tls_module = 0;
  int64_t tls_bytes = 0;
};

// An exception must not pass through the loader, so the room is taken beforehand.
std::vector<LoadedBinary> list_binaries() {
  constexpr size_t kMostBinaries = 4096;
  std::vector<dl_phdr_info> loaded;
  loaded.reserve(kMostBinaries);
  const LoaderVisit visit;
  if (!visit) return {};
  const auto add = [](dl_phdr_info* info, size_t /*size*/, void* list) {
    auto& found = *static_cast<std::vector<dl_phdr_info>*>(list);
    found.push_back(*info);
    return found.size() == kMostBinaries ? 1 : 0;
  };
  dl_iterate_phdr(add, &loaded);
  std::vector<LoadedBinary> binaries;
  for (const dl_phdr_info& info : loaded) {
    // It may have been unloaded since.
    std::vector<ElfW(Phdr)> segments(info.dlpi_phnum);
    if (!copy_safely(segments.data(), info.dlpi_phdr, segments.size() * sizeof segments[0])) continue;
    LoadedBinary& binary =
        binaries.emplace_back(LoadedBinary{.base = info.dlpi_addr, .tls_module = info.dlpi_tls_modid});
    for (const auto& segment : segments) {
      const auto bytes = static_cast<int64_t>(segment.p_memsz);
      if (segment.p_type == PT_TLS) binary.tls_bytes = bytes;
      if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0)
        binary.data.push_back({info.dlpi_addr + segment.p_vaddr, bytes});
    }
  }
  return binaries;
}

// From the thread's vector of them, which has two words for each module, and its length in front.
std::optional<uintptr_t> thread_locals_of(const OwnMemory& memory, uintptr_t thread, size_t module) {
#ifdef __x86_64__
  const uintptr_t place = thread + 8;
#else
  const uintptr_t place = thread + (std::bit_cast<uintptr_t>(__builtin_thread_pointer()) - pthread_self());
#endif
  const uintptr_t vector = memory.word_at(place).value_or(0);
  if (memory.word_at(vector - 16).value_or(0) < module) return std::nullopt;
  const auto block = memory.word_at(vector + 16 * module);
  return block != 0 && block != UINT64_MAX ? block : std::nullopt;
}

// malloc's main arena points at free chunks, where a container may have been a moment ago. It has no symbol,
// but its last bin is never used, and an empty bin points twice at the place two words before itself.
std::optional<AddressRange> find_main_arena(const OwnMemory& memory, AddressRange data) {
  constexpr int64_t kBinBytes = 16, kBytesToEndOfBins = 2144;
  const uintptr_t page_size = getpagesize();
  std::vector<uint64_t> words(page_size / 8);
  std::optional<AddressRange> arena;
  for (uintptr_t page = data.start & -page_size; page < data.start + data.size; page += page_size) {
    if (!memory.read(page, words)) continue;
    for (size_t at = 0; at + 1 < words.size(); ++at) {
      const uintptr_t bin = page + 8 * at;
      if (words[at] == bin - kBinBytes && words[at + 1] == words[at])
        arena = {bin + kBinBytes - kBytesToEndOfBins, kBytesToEndOfBins};
    }
  }
  return arena;
}

}  // namespace

NativeRoots::NativeRoots(const OwnMemory& memory, const std::vector<WritableMapping>& mappings,
                         std::vector<uintptr_t> threads) {
  if (std::ranges::count(threads, loading_thread) == 0) threads.push_back(loading_thread);
  for (const LoadedBinary& binary : list_binaries()) {
    const auto holds = [&](uintptr_t address) {
      return std::ranges::any_of(binary.data, [&](AddressRange range) { return range.holds(address); });
    };
    const auto file = std::ranges::find_if(mappings, [&](const WritableMapping& mapping) {
      return mapping.name.starts_with('/') &&
             (holds(mapping.range.start) || holds(mapping.range.start + mapping.range.size - 1) ||
              (!binary.data.empty() && mapping.range.holds(binary.data.back().start)));
    });
    const std::string path = file != mappings.end() ? file->name : "";
    // memvigil points at every sampled block, and malloc's thread-locals at free ones.
    const bool is_own = holds(std::bit_cast<uintptr_t>(&loading_thread));
    const bool is_libc = starts_with_any(base_name(path), {"libc.so", "libc-"});
    for (const AddressRange& range : binary.data) {
      areas_.push_back({range, is_own ? Storage::kIgnored : Storage::kGlobal, binary.base, path});
      if (const auto arena = is_libc ? find_main_arena(memory, range) : std::nullopt)
        main_arena_.range = *arena;
    }
    for (const uintptr_t thread : threads) {
      if (const auto block =
              binary.tls_bytes > 0 ? thread_locals_of(memory, thread, binary.tls_module) : std::nullopt)
        areas_.push_back({{*block, binary.tls_bytes},
                          is_own || is_libc ? Storage::kIgnored : Storage::kThreadLocal,
                          *block,
                          path});
    }
  }
  const auto stack = std::ranges::find(mappings, "[stack]", &WritableMapping::name);
  if (is_whole() && stack != mappings.end()) areas_.push_back({stack->range, Storage::kStack});
  std::ranges::sort(areas_, {}, [](const Area& area) { return area.range.start; });
}

const NativeRoots::Area* NativeRoots::around(uintptr_t address) const {
  if (main_arena_.range.holds(address)) return &main_arena_;
  const auto next =
      std::ranges::upper_bound(areas_, address, {}, [](const Area& area) { return area.range.start; });
  return next != areas_.begin() && next[-1].range.holds(address) ? &next[-1] : nullptr;
}

std::string NativeRoots::symbol_at(uintptr_t address) const {
  const Area* area = around(address);
  if (area == nullptr || area->binary.empty()) return "";
  return short_function_name(
      ElfFile(area->binary).variable_at(address - area->base, area->storage == Storage::kThreadLocal));
}

}  // namespace memvigil
