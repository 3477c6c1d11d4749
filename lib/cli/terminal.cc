#include "cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <iostream>

#include "alert/log.h"
#include "alert/terminal.h"
#include "base/text.h"

namespace memvigil {

using namespace std::chrono_literals;

namespace {

// Zero when it is unknown.
size_t terminal_columns(int descriptor) {
  winsize window{};
  return ioctl(descriptor, TIOCGWINSZ, &window) == 0 ? window.ws_col : 0;
}

}  // namespace

Style stdout_style() {
  Style style{.colour = takes_colour(STDOUT_FILENO)};
  if (const size_t columns = terminal_columns(STDOUT_FILENO); columns > 0) style.columns = columns;
  return style;
}

// A whole line of spaces wraps only if something stands before it.
void keep_unfinished_line() {
  if (!is_terminal(STDERR_FILENO)) return;
  const size_t columns = terminal_columns(STDERR_FILENO);
  std::cerr << (columns > 0 ? std::string(columns, ' ') + '\r' : "\n");
}

void show_frame(std::string_view text, bool is_last) {
  if (!is_terminal(STDOUT_FILENO)) {
    std::cout << text << '\n' << std::flush;
    return;
  }
  winsize window{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
  size_t end = 0;
  for (int row = 1; row < window.ws_row && end < text.size(); ++row)
    end = std::min(text.find('\n', end), text.size()) + 1;
  constexpr std::string_view kClearScreen = "\033[H\033[J";
  constexpr std::string_view kNoWrap = "\033[?7l";
  constexpr std::string_view kWrap = "\033[?7h";
  const bool is_cut = !is_last && end > 0;
  std::cout << cat(kClearScreen, is_cut ? cat(kNoWrap, text.substr(0, end), kWrap) : std::string(text))
            << std::flush;
}

ProgressLine::ProgressLine()
    : on_terminal_(is_terminal(STDERR_FILENO)), next_(std::chrono::steady_clock::now() + 300ms) {}

ProgressLine::~ProgressLine() {
  if (shown_) std::cerr << kEraseLine;
}

void ProgressLine::show(std::string_view text) {
  const auto now = std::chrono::steady_clock::now();
  if (!on_terminal_ || now < next_) return;
  next_ = now + 100ms;
  shown_ = true;
  std::cerr << kEraseLine << text;
}

void say_after_job(const std::string& lines) {
  if (lines.empty()) return;
  keep_unfinished_line();
  write_log(lines);
}

}  // namespace memvigil
