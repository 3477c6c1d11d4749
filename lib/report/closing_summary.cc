#include "base/text.h"
#include "base/units.h"
#include "report/run.h"

namespace memvigil {

std::string closing_summary(const Run& run) {
  size_t active = 0;
  for (const ProcessRecord& process : run.processes) {
    for (const Finding& finding : process.findings) active += finding.active ? 1 : 0;
  }
  return cat("memvigil: ", active == 0 ? "no findings" : cat(active, " active findings"),
             ". See: memvigil report ", printable(run.directory.string()), '\n');
}

}  // namespace memvigil
