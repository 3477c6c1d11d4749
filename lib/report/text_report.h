#pragma once

#include <string>

#include "report/overview.h"
#include "report/style.h"

namespace memvigil {

enum class Length : uint8_t { kOneScreen, kAll };

std::string text_report(const Overview& overview, const Style& style, Length length);

}  // namespace memvigil
