#include "stack/python_frames.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>

#include "base/files.h"
#include "base/hash.h"
#include "base/thread_id.h"
#include "stack/python_layout.h"

// Bound by the loader where the process has an interpreter, and null elsewhere. None needs the GIL.
#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] void* PyGILState_GetThisThreadState();
[[gnu::weak]] void* PyInterpreterState_Main();
[[gnu::weak]] void* PyInterpreterState_ThreadHead(void* interpreter);
[[gnu::weak]] extern char PyCode_Type;
}
#pragma GCC visibility pop

namespace memvigil {
namespace {

constexpr size_t kMaxPythonDepth = 160;
// From the end of an object's head, which its type ends and its size follows.
using python_offset::kBytesText;
using python_offset::kStrState;
// A str's state begins with its width, in three bits.
constexpr uint32_t kIsCompact = 8;
constexpr uint32_t kIsAscii = 16;

constinit std::atomic<const PythonLayout*> known_layout = nullptr;
constinit std::atomic<bool> python_has_run = false;

// Null unless the interpreter is running: while it shuts down, it frees other threads' states.
[[gnu::noinline]] const PythonLayout* running_layout() {
  if (Py_IsInitialized == nullptr || Py_IsInitialized() == 0) return nullptr;
  if (!python_has_run.load(std::memory_order_acquire)) {
    known_layout = python_layout_for(Py_GetVersion());
    python_has_run = true;
  }
  return known_layout.load(std::memory_order_relaxed);
}

template <typename T>
T field(const char* object, size_t offset) {
  T value;
  std::memcpy(&value, object + offset, sizeof value);
  return value;
}

// Shows the start of an object, or null if it is unreadable. The view lasts until the next.
class ObjectViewer {
 public:
  explicit ObjectViewer(bool direct) : direct_(direct) {}

  const char* view(const char* object, size_t size) {
    if (direct_ || object == nullptr) return object;
    return copy_safely(copy_.data(), object, size, own_thread()) ? copy_.data() : nullptr;
  }

  const char* pointer_at(const char* object, size_t offset) {
    const char* slot = object == nullptr ? nullptr : view(object + offset, sizeof(char*));
    return slot == nullptr ? nullptr : field<const char*>(slot, 0);
  }

  std::string bytes(const char* start, size_t size) const {
    if (direct_) return {start, size};
    std::string copy(size, '\0');
    return copy_safely(copy.data(), start, size) ? copy : std::string();
  }

  pid_t own_thread() { return thread_ != 0 ? thread_ : thread_ = own_tid(); }

 private:
  bool direct_;
  pid_t thread_ = 0;
  std::array<char, 176> copy_;
};

// Shows another thread's frames. From 3.11 on, its callers' lie just below each, so one read brings several.
class FrameViewer {
 public:
  const char* view(const char* frame, size_t size, pid_t own_thread) {
    constexpr uintptr_t kSmallestPage = 4096;
    const auto address = std::bit_cast<uintptr_t>(frame);
    if (address > UINTPTR_MAX - size) return nullptr;  // a stale frame may hold anything
    if (address < start_ || address + size > end_) {
      end_ = address + size;
      start_ = std::max(address & ~(kSmallestPage - 1), end_ - std::min(end_, copy_.size()));
      if (!copy_safely(copy_.data(), std::bit_cast<const char*>(start_), end_ - start_, own_thread)) end_ = 0;
    }
    return end_ != 0 ? &copy_[address - start_] : nullptr;
  }

 private:
  uintptr_t start_ = 0, end_ = 0;
  std::array<char, 1024> copy_;
};

struct RawFrame {
  const char* file;
  const char* name;
  const char* line_table;
  int first_line;
  int offset;
  bool called_from_native;
  uint64_t content;  // of code that begins at line 1

  // Code objects come and go, and their addresses are reused: no one pointer will do as a key.
  uint64_t key() const {
    const auto bits = [](const char* pointer) { return std::bit_cast<uint64_t>(pointer); };
    return mix(mix(bits(file) + (bits(name) << 16), bits(line_table) + content),
               static_cast<uint64_t>(first_line) << 32 | static_cast<uint32_t>(offset));
  }
};

// Without the GIL, each thread but the first runs a copy of its own, from an array that follows its length.
const char* instructions_of(const PythonLayout& layout, bool direct, const char* frame, const char* code) {
  const int copy = layout.frame_copy == 0 ? 0 : field<int>(frame, layout.frame_copy);
  if (copy <= 0) return code + layout.code_instructions;
  ObjectViewer viewer(direct);
  return viewer.pointer_at(viewer.pointer_at(code, layout.code_instructions - 8), 8 + size_t{8} * copy);
}

int instruction_offset(const PythonLayout& layout, bool direct, const char* frame, const char* code) {
  if (layout.minor <= 10) return field<int>(frame, layout.frame_position) * (layout.minor == 10 ? 2 : 1);
  return static_cast<int>(field<const char*>(frame, layout.frame_position) -
                          instructions_of(layout, direct, frame, code));
}

uint32_t str_flags(const PythonLayout& layout, const char* text) {
  return field<uint32_t>(text, layout.head + kStrState) >> layout.str_flags_shift;
}

// A notebook's cells are compiled, run and freed in turn, and can match in every address.
uint64_t hash_file_tail(const PythonLayout& layout, const char* file) {
  const bool is_compact_ascii = (~str_flags(layout, file) & (kIsCompact | kIsAscii)) == 0;
  const size_t length = is_compact_ascii ? field<size_t>(file, layout.head) : 0;
  const char* text = file + layout.ascii_text;
  if (length < 16) return hash_text({text, length});
  return mix(mix(1, field<uint64_t>(text, length - 16)), field<uint64_t>(text, length - 8));
}

// So are the statements of one cell, and only their line tables tell where they begin.
uint64_t hash_table_start(const PythonLayout& layout, const char* table) {
  return hash_text(
      {table + layout.head + kBytesText, std::min<size_t>(field<size_t>(table, layout.head), 16)});
}

// Calls `visit` with each frame, and `mark_entry` where 3.12 and later put a shim for a native caller.
template <typename Visit, typename MarkEntry>
void walk_frames(PythonThread thread, Visit visit, MarkEntry mark_entry) {
  const PythonLayout* layout = running_layout();
  if (layout == nullptr) return;
  ObjectViewer viewer(thread.is_caller);
  const char* next = viewer.pointer_at(static_cast<const char*>(thread.state), layout->thread_frame);
  // A shutdown that began meanwhile has freed a daemon thread's state, so ask before following the pointer.
  if (Py_IsInitialized() == 0) return;
  if (layout->cframe_frame >= 0) next = viewer.pointer_at(next, layout->cframe_frame);

  FrameViewer frames;
  const size_t frame_size = std::max<size_t>(layout->frame_position + 8, layout->frame_entry + 1);
  for (size_t depth = 0; depth < kMaxPythonDepth && Py_IsInitialized() != 0; ++depth) {
    const char* frame =
        thread.is_caller || next == nullptr ? next : frames.view(next, frame_size, viewer.own_thread());
    if (frame == nullptr) return;
    next = field<const char*>(frame, layout->frame_back);
    constexpr char kOwnedByNativeCode = 3;
    const char entry = layout->minor >= 11 ? frame[layout->frame_entry] : char{1};
    if (layout->minor >= 12 && entry >= kOwnedByNativeCode) {
      mark_entry();
      continue;
    }
    // From 3.14 on, the low bits of the reference are tags.
    const auto* code_address =
        std::bit_cast<const char*>(field<uintptr_t>(frame, layout->frame_code) & ~uintptr_t{3});
    const int offset = instruction_offset(*layout, thread.is_caller, frame, code_address);
    const char* code = viewer.view(code_address, layout->code_line_table + 8);
    if (code == nullptr || field<const char*>(code, layout->head - 8) != &PyCode_Type) return;
    const auto* file = field<const char*>(code, layout->code_file);
    const int first_line = field<int>(code, layout->code_first_line);
    const auto* table = field<const char*>(code, layout->code_line_table);
    visit(RawFrame{file, field<const char*>(code, layout->code_name), table, first_line, std::max(offset, 0),
                   layout->minor <= 11 && entry != 0,
                   thread.is_caller && first_line == 1
                       ? hash_file_tail(*layout, file) + hash_table_start(*layout, table)
                       : 0});
  }
}

void append_utf8(std::string& out, uint32_t code) {
  // Python keeps a byte of a file name that is not UTF-8 as a lone surrogate.
  if (code < 0x80 || (code >= 0xdc80 && code <= 0xdcff)) {
    out += static_cast<char>(code & 0xff);
    return;
  }
  int rest = 1 + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  out += static_cast<char>((0xff80U >> rest) | (code >> (6 * rest)));
  while (rest-- > 0) out += static_cast<char>(0x80 | ((code >> (6 * rest)) & 0x3f));
}

std::string read_str(const PythonLayout& layout, ObjectViewer& viewer, const char* object) {
  constexpr size_t kMaxLength = 1024;
  const char* header = viewer.view(object, layout.head + kStrState + 4);
  if (header == nullptr) return {};
  const uint32_t flags = str_flags(layout, header);
  const size_t length = std::min(field<size_t>(header, layout.head), kMaxLength);
  const size_t width = flags & 7;
  const bool compact = (flags & kIsCompact) != 0;
  const bool ascii = (flags & kIsAscii) != 0;
  if (!compact || !std::has_single_bit(width)) return {};
  if (ascii) return viewer.bytes(object + layout.ascii_text, length);

  const std::string units = viewer.bytes(object + layout.compact_text, length * width);
  std::string text;
  for (size_t at = 0; at < units.size(); at += width) {
    uint32_t code = 0;
    std::memcpy(&code, &units[at], width);
    append_utf8(text, code);
  }
  return text;
}

PythonPlace read_place(const PythonLayout& layout, bool direct, const RawFrame& frame) {
  constexpr size_t kMaxTable = 1 << 20;
  ObjectViewer viewer(direct);
  const auto table_size = std::bit_cast<size_t>(viewer.pointer_at(frame.line_table, layout.head));
  const std::string table =
      viewer.bytes(frame.line_table + layout.head + kBytesText, std::min(table_size, kMaxTable));
  return {read_str(layout, viewer, frame.file), read_str(layout, viewer, frame.name),
          python_line_at(layout.minor, table, frame.first_line, frame.offset)};
}

}  // namespace

std::string python_version() {
  if (Py_GetVersion == nullptr) return {};
  const std::string_view version = Py_GetVersion();
  return std::string(version.substr(0, version.find(' ')));
}

bool python_frames_readable() { return running_layout() != nullptr; }

bool python_is_finalizing() { return python_has_run && Py_IsInitialized() == 0; }

const void* python_main_state() { return running_layout() == nullptr ? nullptr : PyInterpreterState_Main(); }

uintptr_t python_interpreter_address() {
  return Py_GetVersion == nullptr ? 0 : std::bit_cast<uintptr_t>(&Py_IsInitialized);
}

PythonThread calling_python_thread() {
  return {running_layout() == nullptr ? nullptr : PyGILState_GetThisThreadState(), true};
}

std::vector<ListedPythonThread> list_python_threads() {
  constexpr size_t kNextOffset = 8;
  constexpr size_t kMaxThreads = 4096;
  std::vector<ListedPythonThread> threads;
  const PythonLayout* layout = running_layout();
  void* interpreter = layout == nullptr ? nullptr : PyInterpreterState_Main();
  if (interpreter == nullptr) return threads;
  ObjectViewer viewer(false);
  const auto* state = static_cast<const char*>(PyInterpreterState_ThreadHead(interpreter));
  for (; state != nullptr && threads.size() < kMaxThreads; state = viewer.pointer_at(state, kNextOffset)) {
    threads.push_back(
        {{state, false}, std::bit_cast<uintptr_t>(viewer.pointer_at(state, layout->thread_id))});
  }
  return threads;
}

[[gnu::flatten]] uint64_t hash_python_trace(PythonThread thread) {
  uint64_t hash = 0;
  const auto add = [&](const RawFrame& frame) { hash = mix(hash, frame.key()); };
  // Twice, so that the usual case is compiled without the reads through the kernel.
  if (thread.is_caller) {
    walk_frames({thread.state, true}, add, [] {});
  } else {
    walk_frames({thread.state, false}, add, [] {});
  }
  return hash;
}

std::string handled_exception_of(PythonThread thread) {
  using python_offset::kHandledException, python_offset::kHandledValueBefore311, python_offset::kOuterHandled,
      python_offset::kOuterHandledBefore311, python_offset::kTypeFlags, python_offset::kTypeName;
  constexpr int kMostGenerators = 32;
  constexpr size_t kLongestName = 64;
  constexpr uintptr_t kIsException = 1U << 30;
  const PythonLayout* layout = running_layout();
  if (layout == nullptr) return "";
  const bool is_old = layout->minor < 11;
  ObjectViewer viewer(false);
  const char* item =
      viewer.pointer_at(static_cast<const char*>(thread.state), layout->thread_id + kHandledException);
  for (int depth = 0; item != nullptr && depth < kMostGenerators; ++depth) {
    const char* type =
        viewer.pointer_at(viewer.pointer_at(item, is_old ? kHandledValueBefore311 : 0), layout->head - 8);
    if ((std::bit_cast<uintptr_t>(viewer.pointer_at(type, layout->head + kTypeFlags)) & kIsException) != 0) {
      const std::string name = viewer.bytes(viewer.pointer_at(type, layout->head + kTypeName), kLongestName);
      return name.substr(0, name.find('\0'));
    }
    item = viewer.pointer_at(item, is_old ? kOuterHandledBefore311 : kOuterHandled);
  }
  return "";
}

PythonTrace PythonTraceReader::read(PythonThread thread) {
  constexpr size_t kMaxPlaces = 2048;
  if (places_.size() > kMaxPlaces) places_.clear();
  PythonTrace trace;
  const auto add = [&](const RawFrame& frame) {
    auto& place = places_[frame.key()];
    if (!place)
      place = std::make_shared<const PythonPlace>(read_place(*known_layout, thread.is_caller, frame));
    trace.push_back({place, frame.called_from_native});
  };
  walk_frames(thread, add, [&] {
    if (!trace.empty()) trace.back().called_from_native = true;
  });
  trace.shrink_to_fit();
  return trace;
}

}  // namespace memvigil
