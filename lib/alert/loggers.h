#pragma once

#include <functional>
#include <memory>
#include <string>

#include "model/finding.h"

namespace spdlog {
class logger;
}

namespace memvigil {

// Where alerts go besides stderr: a spdlog logger that writes one line for each. Writing may block.
class AlertLogger {
 public:
  using OnError = std::function<void(const std::string& message)>;

  // Each line is one write, so that the lines of processes on one host never mix.
  static AlertLogger to_file(const std::string& path, const OnError& on_error);
  static AlertLogger to_syslog(const std::string& socket_path, const OnError& on_error);

  // The finding gives the line its level.
  void log(const Finding& finding, const std::string& line) const;

 private:
  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace memvigil
