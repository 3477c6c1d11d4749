#pragma once

#include <string>
#include <string_view>

#include "model/process.h"

// Where alerts go besides stderr. Each returns false, with errno set, when it fails.
namespace memvigil {

// Appends in one write, so that the lines of processes on one host never mix.
bool append_alert_line(const std::string& path, std::string_view line);

// Sends the alert as one line to the syslog socket at this path. It never waits for the daemon.
bool send_to_syslog(const std::string& socket_path, const Finding& finding, const Identity& identity,
                    const std::string& label);

}  // namespace memvigil
