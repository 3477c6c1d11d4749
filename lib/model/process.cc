#include "model/process.h"

#include <algorithm>
#include <csignal>

#include "base/hash.h"
#include "base/text.h"

namespace memvigil {

std::string run_tag(std::string_view run_id) { return cat('-', hexadecimal(hash_text(run_id) >> 40)); }

bool is_violent(int signal) {
  return std::ranges::count(std::array{SIGKILL, SIGBUS, SIGABRT, SIGSEGV, SIGILL, SIGFPE}, signal) > 0;
}

// glibc has sigabbrev_np() only from 2.32 on.
std::string signal_name(int signal) {
  constexpr auto kNames = std::to_array<std::pair<int, std::string_view>>({{SIGKILL, "KILL"},
                                                                           {SIGBUS, "BUS"},
                                                                           {SIGABRT, "ABRT"},
                                                                           {SIGSEGV, "SEGV"},
                                                                           {SIGILL, "ILL"},
                                                                           {SIGFPE, "FPE"},
                                                                           {SIGTERM, "TERM"},
                                                                           {SIGINT, "INT"},
                                                                           {SIGHUP, "HUP"}});
  const auto* known = std::ranges::find(kNames, signal, &std::pair<int, std::string_view>::first);
  return known != kNames.end() ? cat("SIG", known->second) : cat("signal ", signal);
}

bool has_active_alert(const ProcessRecord& process, const std::vector<std::string>& kinds) {
  return std::ranges::any_of(process.findings, [&](const Finding& finding) {
    return finding.is_active_alert() && std::ranges::count(kinds, name_of(finding.kind)) > 0;
  });
}

}  // namespace memvigil
