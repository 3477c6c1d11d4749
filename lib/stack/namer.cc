#include "stack/namer.h"

#include <algorithm>
#include <bit>

#include "base/named_sources.h"
#include "base/text.h"
#include "base/units.h"
#include "stack/demangle.h"
#include "stack/elf_file.h"
#include "stack/ownership.h"
#include "stack/source_lines.h"

namespace memvigil {
namespace {

constexpr size_t kMaxNamedCode = 2048;
constexpr uint64_t kRoutineDebugBytes = 2 * kMiB;

bool is_interpreter_loop(const Frame& frame) {
  return frame.function.starts_with("_PyEval_EvalFrameDefault") || frame.function.starts_with("_TAIL_CALL_");
}

}  // namespace

Stack name_python_frames(const PythonTrace& trace) {
  const ClaimedFrame blamed = strongest_claim(trace);
  Stack stack;
  for (size_t index = 0; index < trace.size(); ++index) {
    const PythonPlace& place = *trace[index].place;
    stack.push_back({.file = label_of_source(place.file),
                     .line = place.line,
                     .function = place.function,
                     .user = blamed.claim != Claim::kNone && index >= blamed.index &&
                             claim_on(trace, index) == blamed.claim,
                     .language = place.is_java ? Language::kJava : Language::kPython});
  }
  return stack;
}

const Module* Namer::loaded_module(uintptr_t address) {
  const auto find = [&]() -> const Module* {
    const auto module = std::ranges::upper_bound(modules_, address, {}, &Module::end);
    return module != modules_.end() && module->holds(address) ? &*module : nullptr;
  };
  if (!modules_fresh_ && (find() == nullptr || modules_generation_ != module_generation())) {
    modules_generation_ = module_generation();
    modules_ = read_loaded_modules();
    modules_fresh_ = true;
  }
  return find();
}

// Leaves out generated code, and memvigil's own frames.
std::vector<Namer::CodePlace> Namer::locate(const Trace& trace) {
  const Module* own = loaded_module(std::bit_cast<uintptr_t>(&module_generation));
  const Module skipped = own != nullptr && contains(base_name(own->path), "memvigil") ? *own : Module();
  std::vector<CodePlace> places;
  for (const uintptr_t address : trace.native) {
    const uintptr_t call = address - 1;
    const auto unloaded = find_unloaded_module(call, trace.generation);
    const Module* module = unloaded ? &*unloaded : loaded_module(call);
    if (module == nullptr || skipped.holds(call)) continue;
    places.emplace_back(&*paths_.insert(module->path).first, call - module->start + module->file_offset);
  }
  return places;
}

void Namer::read_binary(const std::string* path, std::vector<uint64_t> file_offsets, NamingEffort effort) {
  std::ranges::sort(file_offsets);
  file_offsets.erase(std::unique(file_offsets.begin(), file_offsets.end()), file_offsets.end());
  if (effort == NamingEffort::kNoFiles) {
    for (const uint64_t offset : file_offsets)
      code_[{path, offset}] = {{{.offset = offset, .language = Language::kNative}}, effort};
    return;
  }
  const ElfFile binary(*path);
  std::vector<uint64_t> addresses;
  for (const uint64_t offset : file_offsets) addresses.push_back(binary.address_of(offset));
  const std::vector<std::string> symbols = binary.functions_at(addresses);

  const Module* interpreter =
      python_interpreter_address() == 0 ? nullptr : loaded_module(python_interpreter_address());
  const bool is_python =
      interpreter != nullptr && interpreter->path == *path && contains(base_name(*path), "python");
  const bool user = !is_python && is_user_binary(*path);
  const uint64_t debug_bytes = user ? binary.debug_info_bytes() : 0;
  const bool put_off = effort == NamingEffort::kRoutine && debug_bytes > kRoutineDebugBytes;
  std::vector<Stack> lines(addresses.size());
  if (debug_bytes > 0 && !put_off) lines = read_source_lines(*path, addresses);

  for (size_t index = 0; index < addresses.size(); ++index) {
    Stack& frames = lines[index];
    if (frames.empty()) frames.emplace_back();
    // The symbol has the namespace, which DWARF leaves out for a function local to its file.
    if (!symbols[index].empty()) frames.back().function = symbols[index];
    for (Frame& frame : frames) {
      frame.function = short_function_name(frame.function);
      frame.language = Language::kNative;
      frame.offset = addresses[index];
      frame.user = user && is_user_function(frame);
    }
    code_[{path, file_offsets[index]}] = {std::move(frames), put_off ? effort : NamingEffort::kThorough};
  }
}

// Each run of the interpreter's loop gives way to the Python frames that it was running.
Stack Namer::merge(const Trace& trace, std::span<const CodePlace> places) {
  const Stack python = name_python_frames(trace.python);
  Stack stack;
  size_t next = 0;
  const std::string* interpreter = nullptr;
  for (const CodePlace& place : places) {
    const Stack& frames = code_.at(place).frames;
    if (!trace.borrowed && next < python.size() && is_interpreter_loop(frames.back())) {
      interpreter = place.first;
      do {
        stack.push_back(python[next]);
      } while (!trace.python[next++].called_from_native && next < python.size());
      continue;
    }
    const bool only_plumbing =
        place.first == interpreter || (interpreter != nullptr && next == python.size());
    for (const Frame& frame : frames) {
      if (only_plumbing && (!frame.user || frame.file.empty())) continue;
      stack.push_back(frame);
      stack.back().module = *place.first;
    }
  }
  // A JNI library is one of the Java program's libraries.
  if (std::ranges::any_of(
          python, [](const Frame& frame) { return frame.user && frame.language == Language::kJava; })) {
    for (Frame& frame : stack) frame.user = false;
  }
  stack.insert(stack.end(), python.begin() + static_cast<ptrdiff_t>(next), python.end());
  return stack;
}

std::vector<Stack> Namer::name(std::span<const Trace> traces, NamingEffort effort) {
  if (code_.size() > kMaxNamedCode) {
    code_.clear();
    paths_.clear();
  }
  modules_fresh_ = false;
  std::vector<std::vector<CodePlace>> located;
  std::map<const std::string*, std::vector<uint64_t>> unread;
  for (const Trace& trace : traces) {
    for (const CodePlace& place : located.emplace_back(locate(trace))) {
      const auto known = code_.find(place);
      if (known == code_.end() || known->second.effort < effort) unread[place.first].push_back(place.second);
    }
  }
  for (auto& [path, file_offsets] : unread) read_binary(path, std::move(file_offsets), effort);

  std::vector<Stack> stacks;
  for (size_t index = 0; index < traces.size(); ++index)
    stacks.push_back(merge(traces[index], located[index]));
  return stacks;
}

}  // namespace memvigil
