#include "output/console.h"

#include "alert/log.h"

namespace memvigil {

void Console::say(std::string lines) {
  queue_.post([lines = std::move(lines)] { write_log(lines); });
  if (substitute_ != nullptr && !queue_.has_thread()) substitute_->wake();
}

void Console::warn(const std::string& text) { say(warning_line(text)); }

void Console::warn_first(const std::string& text) {
  queue_.post_first([line = warning_line(text)] { write_log(line); });
}

bool Console::flush(double seconds) {
  if (queue_.is_idle()) return true;
  return (queue_.has_thread() || can_write_log()) && queue_.flush(seconds);
}

}  // namespace memvigil
