#pragma once

#include <cstdint>
#include <optional>

#include "model/domain.h"
#include "stack/trace.h"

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

bool is_called_by_pytorchs_cache(const StackSample& stack);

// Its allocator has already tried all that it can.
void report_verdict_of_pytorch(Domain domain, uint64_t bytes);

// A refusal that waits for a retry is settled by what its own thread does next, and by nothing else.
void judge_retry_by_allocation(Domain domain, uint64_t bytes);
void judge_retry_by_free();
bool awaits_retry();

}  // namespace memvigil::device
