#pragma once

#include <string>

namespace memvigil {

struct OpenDescriptor {
  int number = 0;
  std::string target;  // as /proc has it: a path, or such as "socket:[4711]"
  bool is_read_only = false;
};

}  // namespace memvigil
