#pragma once

#include "model/device.h"

namespace memvigil {

// Why a device ran out: the largest of the causes that are both substantial and enough to explain it.
ShortageVerdict judge_shortage(const DeviceShortage& shortage);

}  // namespace memvigil
