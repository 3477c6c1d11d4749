#include "cli/commands.h"

#include <iostream>

#include "base/text.h"

namespace memvigil {

int usage_error(std::string_view message) {
  std::cerr << "memvigil: error: " << printable(message) << '\n';
  return kExitUsage;
}

}  // namespace memvigil
