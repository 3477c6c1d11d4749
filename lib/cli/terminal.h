#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "report/style.h"

namespace memvigil {

// Colour only when stdout is a terminal and NO_COLOR is not set.
Style stdout_style();

// Moves a terminal's cursor to a new line, unless it is at the start of one.
void keep_unfinished_line();

// On a terminal it takes the place of the frame before it, and all but the last are cut to the screen.
void show_frame(std::string_view text, bool is_last);

// One line on stderr that is rewritten in place. It shows only on a terminal, and only once the work has
// taken a while, and is erased at the end.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void show(std::string_view text);

 private:
  bool on_terminal_;
  bool shown_ = false;
  std::chrono::steady_clock::time_point next_;
};

// On stderr, below whatever the job left there.
void say_after_job(const std::string& lines);

}  // namespace memvigil
