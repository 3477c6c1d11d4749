#include "stack/source_lines.h"

#include <backtrace.h>
#include <link.h>
#include <sys/mman.h>

#include <bit>
#include <map>

#include "base/arena.h"
#include "base/own_descriptors.h"

namespace memvigil {
namespace {

// libbacktrace never frees its state, so the pages it maps are noted and taken back. Start to end.
constinit std::map<uintptr_t, uintptr_t>* backtrace_pages = nullptr;

class BacktracePages {
 public:
  BacktracePages() { backtrace_pages = &pages_; }
  BacktracePages(const BacktracePages&) = delete;
  BacktracePages& operator=(const BacktracePages&) = delete;
  ~BacktracePages() {
    for (const auto& [start, end] : pages_) arena::unmap_unhooked(std::bit_cast<void*>(start), end - start);
    backtrace_pages = nullptr;
  }

 private:
  std::map<uintptr_t, uintptr_t> pages_;
};

int add_source_frame(void* stack, uintptr_t /*address*/, const char* file, int line, const char* function) {
  if (file == nullptr) return 0;
  static_cast<Stack*>(stack)->push_back({file, line, function == nullptr ? "" : function});
  return 0;
}

void ignore_backtrace_error(void* /*data*/, const char* /*message*/, int /*error*/) {}

}  // namespace

std::vector<Stack> read_source_lines(const std::string& path, std::span<const uint64_t> addresses) {
  std::vector<Stack> stacks(addresses.size());
  const BacktracePages pages;
  with_own_descriptors([&] {
    backtrace_state* state = backtrace_create_state(path.c_str(), 0, ignore_backtrace_error, nullptr);
    for (size_t index = 0; state != nullptr && index < addresses.size(); ++index) {
      backtrace_pcinfo(state, addresses[index], add_source_frame, ignore_backtrace_error, &stacks[index]);
    }
  });
  return stacks;
}

}  // namespace memvigil

// These stand in for libbacktrace's dl_iterate_phdr, mmap and munmap: see cmake/dependencies.cmake.
extern "C" {

// One nameless module at address 0, which libbacktrace takes to be the file that it was given.
int memvigil_backtrace_modules(int (*visit)(dl_phdr_info*, size_t, void*), void* data) {
  dl_phdr_info module{.dlpi_addr = 0, .dlpi_name = ""};
  return visit(&module, sizeof module, data);
}

void* memvigil_backtrace_map(void* hint, size_t size, int protection, int flags, int descriptor,
                             off_t offset) {
  void* pages = memvigil::arena::map_unhooked(hint, size, protection, flags, descriptor, offset);
  const auto start = std::bit_cast<uintptr_t>(pages);
  if (pages != MAP_FAILED) (*memvigil::backtrace_pages)[start] = start + size;
  return pages;
}

// It may give back part of a mapping. That part is only emptied, and goes with the rest.
int memvigil_backtrace_unmap(void* pages, size_t size) { return madvise(pages, size, MADV_DONTNEED); }
}
