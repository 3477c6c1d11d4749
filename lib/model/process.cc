#include "model/process.h"

#include <algorithm>

#include "base/hash.h"
#include "base/text.h"

namespace memvigil {

std::string run_tag(std::string_view run_id) { return cat('-', hexadecimal(hash_text(run_id) >> 40)); }

bool has_active_alert(const ProcessRecord& process, const std::vector<std::string>& kinds) {
  return std::ranges::any_of(process.findings, [&](const Finding& finding) {
    return finding.is_active_alert() && std::ranges::count(kinds, name_of(finding.kind)) > 0;
  });
}

}  // namespace memvigil
