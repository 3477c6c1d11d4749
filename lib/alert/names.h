#pragma once

#include <string>

#include "model/process.h"

// How alerts name things. Users' text comes out printable.
namespace memvigil {

// "train.py:41 in fit", or "Loader::read (libdata.so)".
std::string describe_frame(const Frame& frame);

// "3.1 MiB", "1,024", "0.25"
std::string format_amount(Unit unit, double amount);

// "tokenizers 0.20.1"
std::string describe_package(const Frame& frame);

// "BPE::merge_word", or "cartesian_product (pandas/core/reshape/util.py:63)".
std::string describe_library_call(const Frame& frame);

// "host memory", "GPU 0 memory"
std::string describe_domain(Domain domain);

// "the cgroup limit of 16 GiB"
std::string describe_limit(const Limit& limit);

// "pid 4711, rank 0, loader worker 2"
std::string describe_process(const Identity& identity, const std::string& label);

}  // namespace memvigil
