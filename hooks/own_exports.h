#pragma once

#include <string_view>

namespace memvigil {

// Makes the loader pass over the chosen exports of libmemvigil.so from now on. Returns false, and does
// nothing, where a binary that is already loaded was linked against the library, and so may need them.
bool withdraw_exports(bool (*is_chosen)(std::string_view name));
bool withdraw_exports_even_if_linked(bool (*is_chosen)(std::string_view name));

// The library's function of this name, withdrawn or not.
void* own_export(const char* name);

}  // namespace memvigil
