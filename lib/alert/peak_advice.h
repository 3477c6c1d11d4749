#pragma once

#include <string>

#include "model/peak.h"

namespace memvigil {

// Which setting to change so that the peak fits its room. Empty where nothing points at one.
std::string advice_for_peak(const Peak& peak);

}  // namespace memvigil
