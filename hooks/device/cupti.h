#pragma once

namespace memvigil::device {

// Subscribes at the first call. From then on, CUPTI tells of the driver calls that no hook sees.
void start_cupti_if_asked();

}  // namespace memvigil::device
