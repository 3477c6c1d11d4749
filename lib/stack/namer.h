#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "model/site.h"
#include "stack/modules.h"
#include "stack/trace.h"

namespace memvigil {

enum class NamingEffort : uint8_t {
  kNoFiles,   // native frames get only their binary and offset
  kRoutine,   // leaves large debug information unread, as a healthy job should not pay for it
  kThorough,  // for a finding
};

// Turns traces into stacks with Python and native frames in calling order. Takes no lock of the loader's.
// Not thread-safe, and needs about 100 KiB of stack.
class Namer {
 public:
  std::vector<Stack> name(std::span<const Trace> traces, NamingEffort effort);

 private:
  using CodePlace = std::pair<const std::string*, uint64_t>;  // a path among `paths_`, and a file offset

  struct NamedCode {
    Stack frames;  // without their module, to save room
    NamingEffort effort = NamingEffort::kRoutine;
  };

  const Module* loaded_module(uintptr_t address);
  std::vector<CodePlace> locate(const Trace& trace);
  void read_binary(const std::string* path, std::vector<uint64_t> file_offsets, NamingEffort effort);
  Stack merge(const Trace& trace, std::span<const CodePlace> places);

  std::vector<Module> modules_;
  uint32_t modules_generation_ = 0;
  bool modules_fresh_ = false;
  std::set<std::string> paths_;
  std::map<CodePlace, NamedCode> code_;
};

Stack name_python_frames(const PythonTrace& trace);

}  // namespace memvigil
