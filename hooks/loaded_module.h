#pragma once

#include <link.h>

#include <span>
#include <string_view>
#include <vector>

// Reads and changes what the dynamic loader has made of a binary. Only rebind() takes a lock.
namespace memvigil {

// The address in a module's dynamic section under `tag`, or null.
const void* dynamic_table(const link_map* module, ElfW(Sxword) tag);
size_t dynamic_value(const link_map* module, ElfW(Sxword) tag);

// These two call nothing in libc, which may not be ready.
bool text_begins_with(const char* text, const char* start);
// In `module` alone, and in its default version.
void* defined_in(const link_map* module, const char* name);

// Whether it lists a library as needed whose file name starts so.
bool needs_library(const link_map* module, std::string_view name_start);

// A place where a module keeps the address of a function.
struct Reference {
  const char* name;
  void** slot;
  size_t symbol;
  bool is_call;
  bool is_weak;
};

class LoadedModule {
 public:
  explicit LoadedModule(const dl_phdr_info& info);
  static LoadedModule own();
  // Unlike dladdr, this reads no symbol table.
  static LoadedModule around(const void* address);
  // In the order of loading.
  static std::vector<LoadedModule> all();

  const link_map* map() const { return &map_; }  // the public fields alone
  bool holds(const void* address) const { return segment_at(address, PT_LOAD) != nullptr; }

  template <typename Visit>
  void for_each_reference(Visit visit) const {
    for (const std::span<const ElfW(Rela)> relocations : {data_relocations(), call_relocations()}) {
      for (const ElfW(Rela) & relocation : relocations) {
        if (const Reference reference = reference_of(relocation); reference.slot != nullptr) visit(reference);
      }
    }
  }

  // Null if any will do.
  const char* version_needed(const Reference& reference) const;
  // A call that the loader has not bound yet points into its own module.
  bool is_unbound(const Reference& reference) const;
  void rebind(const Reference& reference, void* target) const;

 private:
  LoadedModule() = default;
  std::span<const ElfW(Rela)> data_relocations() const;
  std::span<const ElfW(Rela)> call_relocations() const;
  Reference reference_of(const ElfW(Rela) & relocation) const;
  const ElfW(Phdr) * segment_at(const void* address, ElfW(Word) type) const;

  link_map map_{};
  std::span<const ElfW(Phdr)> segments_;
  const ElfW(Sym) * symbols_ = nullptr;
  const char* names_ = nullptr;
};

}  // namespace memvigil
