#pragma once

#include <link.h>

#include <string_view>

// Asks the dynamic loader what a lookup would give if memvigil were not there.
namespace memvigil::device {

using Dlsym = void* (*)(void* handle, const char* name);

// glibc's own dlsym, and the one that memvigil's hides: glibc's again, or another interposer's.
Dlsym glibc_dlsym();
Dlsym next_dlsym();

link_map* module_of(const void* address);
link_map* own_module();
bool is_own(const void* address);

// The address in a module's dynamic section under `tag`, or null.
const void* dynamic_table(const link_map* module, ElfW(Sxword) tag);
size_t dynamic_value(const link_map* module, ElfW(Sxword) tag);

// Whether another module lists this one as needed, and so shares its scope with it.
bool is_dependency(const link_map* module);

// The searches below never return memvigil's own symbol, and leave no error for dlerror().
// `version` is what the reference asks for, or null.

// Among the global modules that come after memvigil.
void* find_global(const char* name, const char* version = nullptr);

// In `module` and its dependencies. Their constructors must have begun, or this would run them.
void* find_local(const link_map* module, const char* name, const char* version = nullptr);

// In `module` alone.
void* defined_in(const link_map* module, std::string_view name);

// Globally, else in any module that was loaded after memvigil.
void* find_anywhere(const char* name);

}  // namespace memvigil::device
