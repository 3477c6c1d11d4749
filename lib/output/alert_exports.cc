#include "output/alert_exports.h"

#include <nlohmann/json.hpp>

#include <atomic>
#include <cmath>

#include "alert/wording.h"
#include "base/clock.h"
#include "base/text.h"
#include "record/json.h"

namespace memvigil {
namespace {

// Forked children inherit these, and so do not repeat a warning.
constinit std::atomic<bool> warned_of_alert_file = false;
constinit std::atomic<bool> warned_of_syslog = false;

// One block of code. Chat services read <...> as a mention or a link even there, and ``` would end it.
std::string chat_text(const Finding& finding, const Identity& identity) {
  constexpr size_t kLongestCommand = 200;
  const std::string who = cat(describe_process(identity, ""), " on ", printable(identity.host));
  const std::string alert = cat(finding.active ? describe_alert(finding, who) : describe_ending(finding, who),
                                "  job   ", printable(identity.command.substr(0, kLongestCommand)), '\n');
  std::string text = "```\n";
  for (const char letter : alert) {
    if (letter == '<' || letter == '>') {
      text += letter == '<' ? "‹" : "›";
    } else {
      text += letter == '`' ? '\'' : letter;
    }
  }
  return text + "```";
}

}  // namespace

std::string alert_line(const Finding& finding, const Identity& identity) {
  Json json = public_json(finding, identity);
  json["run_id"] = identity.run_id;
  json["job"] = identity.job.empty() ? Json() : Json(identity.job);
  json["command"] = identity.command;
  json["text"] = chat_text(finding, identity);
  json["time"] = std::round(static_cast<double>(nanoseconds_on(CLOCK_REALTIME)) * 1e-6) / 1000;
  return json_text(json);
}

std::string syslog_line(const Finding& finding, const std::string& process) {
  constexpr size_t kLongestLine = 2000;
  std::string line = cat(name_of(finding.kind),
                         finding.active ? ": " : " ended: ", printable(finding.message), " [", process, ']');
  const std::string details = describe_details(finding);
  for (const std::string_view detail : split(details, "\n")) {
    if (line.size() + detail.size() > kLongestLine) break;
    line += cat(" | ", detail);
  }
  return line;
}

AlertExports::AlertExports(const Settings& settings, const Identity& identity, const std::string& label,
                           WorkQueue& disk_queue, Console& console)
    : identity_(identity), label_(label), disk_queue_(disk_queue) {
  const auto warn_once = [&console](std::atomic<bool>& warned) {
    return [&console, &warned](const std::string& message) {
      if (!warned.exchange(true)) console.warn(message);
    };
  };
  if (!settings.alert_file.empty())
    file_ = AlertLogger::to_file(settings.alert_file, warn_once(warned_of_alert_file));
  if (!settings.syslog_socket.empty())
    syslog_ = AlertLogger::to_syslog(settings.syslog_socket, warn_once(warned_of_syslog));
}

void AlertExports::send(const Alert& alert) {
  if (alert.type != Alert::Type::kRaised && alert.type != Alert::Type::kEnded) return;
  const auto post = [&](const AlertLogger& logger, std::string line) {
    disk_queue_.post(
        [&logger, finding = alert.finding, line = std::move(line)] { logger.log(finding, line); });
  };
  if (file_) post(*file_, alert_line(alert.finding, identity_));
  if (syslog_) post(*syslog_, syslog_line(alert.finding, describe_process(identity_, label_)));
}

}  // namespace memvigil
