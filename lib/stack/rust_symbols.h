#pragma once

#include <string>
#include <string_view>

namespace memvigil {

// "crate::Type::method" for a symbol in either of Rust's manglings. Empty for any other.
std::string rust_function_name(std::string_view symbol);

}  // namespace memvigil
