#include "cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <iostream>

#include "alert/terminal.h"

namespace memvigil {

using namespace std::chrono_literals;

Style stdout_style() {
  Style style{.colour = takes_colour(STDOUT_FILENO)};
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0) style.columns = window.ws_col;
  return style;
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

}  // namespace memvigil
