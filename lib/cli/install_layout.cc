#include "cli/install_layout.h"

namespace memvigil {
namespace {

std::filesystem::path install_prefix() {
  return std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
}

}  // namespace

std::filesystem::path library_path() { return install_prefix() / "lib/libmemvigil.so"; }

std::filesystem::path signal_listener_path() { return install_prefix() / "lib/memvigil/signal-listener"; }

std::filesystem::path python_boot_path() {
  // In a wheel, the prefix lies inside the package.
  const auto in_prefix = install_prefix() / "lib/memvigil/python/memvigil/_boot";
  return std::filesystem::exists(in_prefix) ? in_prefix : install_prefix().parent_path() / "_boot";
}

}  // namespace memvigil
