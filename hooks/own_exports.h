#pragma once

#include <span>
#include <string_view>

namespace memvigil {

// Makes the loader pass over these exports of libmemvigil.so from now on. Does nothing where a binary
// that is already loaded was linked against the library, and so may need them.
void withdraw_exports(std::span<const std::string_view> names);

}  // namespace memvigil
