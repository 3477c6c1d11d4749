#pragma once

#include <string>

#include "alert/names.h"
#include "model/finding.h"

// The layout of an alert. Users' text comes out printable.
namespace memvigil {

// The labelled, indented lines under an alert's first. Each ends in a newline.
std::string describe_details(const Finding& finding);

// Of those, only the user's line and the library beneath it.
std::string describe_place(const Finding& finding);

// A whole alert, starting "memvigil: KIND:" and ending in a newline.
std::string describe_alert(const Finding& finding, const std::string& process);

// Follow-ups to an alert: that what it told of is over, and what holds a leak.
std::string describe_ending(const Finding& finding, const std::string& process);
std::string describe_holder(const Finding& finding, const std::string& process);

}  // namespace memvigil
