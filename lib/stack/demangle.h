#pragma once

#include <string>

namespace memvigil {

// "ns::Loader::read" for a symbol of C++ or Rust, and "pkg.Loader.read" for one of Cython's: no return type,
// parameters or template arguments.
std::string short_function_name(const std::string& symbol);

}  // namespace memvigil
