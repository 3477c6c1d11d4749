#pragma once

#include <span>
#include <string>

#include "model/process.h"

namespace memvigil {

// The processes' latest figures in Prometheus's text format, as node_exporter's textfile collector reads it.
std::string prometheus_text(std::span<const ProcessRecord> processes);

}  // namespace memvigil
