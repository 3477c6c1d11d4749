#pragma once

#include <string>

#include "detect/growth/escalation.h"
#include "model/finding.h"

namespace memvigil {

// Sets the line that says why a leak is only a note, or what has made it an alert where that is not plain.
void word_grounds(Finding& finding, growth::Grounds grounds);

// To follow the time that is left: whether the job will finish first. Empty if its end is unknown.
std::string describe_plan(const growth::Prospect& growth);

}  // namespace memvigil
