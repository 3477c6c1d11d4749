#pragma once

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
  uint16_t head = 16;                 // the size of PyObject
  uint16_t str_flags_shift = 2;       // the bit of a str's state at which its width begins
  uint16_t frame_copy = 0;            // where a frame says which thread's copy of the code it runs, or 0
};

// The layout for the text of Py_GetVersion(). Null if unknown, since a wrong layout crashes.
const PythonLayout* python_layout_for(std::string_view version);

// The source line of the instruction at a byte offset, from a code object's line table.
int python_line_at(int minor, std::string_view table, int first_line, int offset);

}  // namespace memvigil
