#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace memvigil {

// Byte offsets into CPython's private structs, on 64-bit Linux.
struct PythonLayout {
  int minor;
  uint16_t thread_id, thread_frame;  // in PyThreadState
  int16_t cframe_frame;              // -1 where the thread points straight at its frame
  uint16_t frame_back, frame_code, frame_position;
  uint16_t frame_entry;  // `is_entry` in 3.11, `owner` later
  uint16_t code_file, code_name, code_first_line, code_line_table, code_instructions;
  uint16_t ascii_text, compact_text;  // where a str's characters begin
  uint16_t thread_recursion;          // the depth up to 3.10, and later what is left of it
  uint16_t frame_globals;
  uint16_t frame_variables;      // 0 where they are the last member of the frame's object
  uint16_t type_cached_keys;     // past the head; 0 where every instance has a __dict__
  uint16_t head = 16;            // the size of PyObject
  uint16_t str_flags_shift = 2;  // the bit of a str's state at which its width begins
  uint16_t frame_copy = 0;       // where a frame says which thread's copy of the code it runs, or 0
};

// Those that are the same in every version that has the field.
namespace python_offset {

// Past an object's head.
inline constexpr size_t kSize = 0, kCellContent = 0, kModuleDict = 0, kGeneratorFrameBefore311 = 0;
inline constexpr size_t kStrState = 16, kBytesText = 16, kListItems = 8, kListCapacity = 16, kDictKeys = 16,
                        kDictValues = 24;
inline constexpr size_t kSetUsed = 8, kSetMask = 16, kSetTable = 24;
inline constexpr size_t kTypeName = 8, kTypeBasicSize = 16, kTypeVectorcall = 40, kTypeFlags = 152,
                        kTypeTraverse = 168, kTypeDict = 248, kTypeGet = 256, kTypeMro = 328;

// In a dict's table of keys.
inline constexpr ptrdiff_t kKeysLog2Size = 8, kKeysLog2IndexBytes = 9, kKeysKind = 10, kKeysEntries = 24,
                           kKeysIndex = 32;
inline constexpr ptrdiff_t kKeysSizeBefore311 = 8, kKeysEntriesBefore311 = 32, kKeysIndexBefore311 = 40;

// Back from `code_file`: the tuples of names. Before 3.11, co_varnames, co_cellvars and co_freevars.
inline constexpr size_t kCodeNames = 16;
inline constexpr std::array<size_t, 3> kCodeNamesBefore311{32, 16, 24};

// In PyThreadState. The last two are from `thread_id` and from `thread_recursion`.
inline constexpr ptrdiff_t kEvalBreaker = 24, kTracingBefore311 = 44, kAsyncException = -8,
                           kNativeRecursion = 8;

// The innermost _PyErr_StackItem, from `thread_id`; and within one.
inline constexpr ptrdiff_t kHandledException = -32;
inline constexpr size_t kOuterHandled = 8, kHandledValueBefore311 = 8, kOuterHandledBefore311 = 24;

// The collector's links lie in front of an object. The others are from the head of its youngest list.
inline constexpr ptrdiff_t kLinksBytes = 16, kPreviousLink = 8;
inline constexpr ptrdiff_t kGenerationBytes = 24, kNewObjectCount = 20;

}  // namespace python_offset

// The layout for the text of Py_GetVersion(). Null if unknown, since a wrong layout crashes.
const PythonLayout* python_layout_for(std::string_view version);

// The source line of the instruction at a byte offset, from a code object's line table.
int python_line_at(int minor, std::string_view table, int first_line, int offset);

}  // namespace memvigil
