#pragma once

#include <cstdint>
#include <optional>

#include "model/domain.h"

// Decides whether a request that cannot be met is the job's problem, or its caching allocator's.
namespace memvigil::device {

struct Request {
  std::optional<Domain> domain;
  uint64_t bytes = 0;
  bool bounded = true;  // it cannot succeed beyond the domain's limit
};

// Before the request is forwarded. Returns whether it was dealt with, so that its failure need not be.
bool announce_if_oversized(const Request& request);

void judge_refusal(const Request& request);

// For an allocator that has already tried all it can.
void report_refusal(Domain domain, uint64_t bytes);

}  // namespace memvigil::device
