#include "model/finding.h"

#include "base/text.h"

namespace memvigil {

std::string likeness_of(const Finding& finding) {
  const Frame blame = finding.blame.value_or(Frame());
  return cat(name_of(finding.kind), ' ', finding.leak_class ? name_of(*finding.leak_class) : "", ' ',
             finding.domain.is_device() ? "device" : finding.domain.name(), ' ', base_name(blame.file), ':',
             blame.line, ' ', blame.function);
}

}  // namespace memvigil
