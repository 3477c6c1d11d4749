#pragma once

#include <string>

#include "model/finding.h"
#include "model/process.h"

// The layout of an alert. Users' text comes out printable.
namespace memvigil {

// "train.py:41 in fit", or "Loader::read (libdata.so)".
std::string describe_frame(const Frame& frame);

// "host memory", "GPU 0 memory"
std::string describe_domain(Domain domain);

// "the cgroup limit of 16 GiB"
std::string describe_limit(const Limit& limit);

// "pid 4711, rank 0, loader worker 2"
std::string describe_process(const Identity& identity, const std::string& label);

// The labelled, indented lines under an alert's first. Each ends in a newline.
std::string describe_details(const Finding& finding);

// A whole alert, starting "memvigil: KIND:" and ending in a newline.
std::string describe_alert(const Finding& finding, const std::string& process);

// Follow-ups to an alert: that what it told of is over, and what holds a leak.
std::string describe_ending(const Finding& finding, const std::string& process);
std::string describe_holder(const Finding& finding, const std::string& process);

}  // namespace memvigil
