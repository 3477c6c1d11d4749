#pragma once

#include "device/cuda_abi.h"

// The streams on which the job has begun to capture a graph. A stream that joins one by an event is not seen.
namespace memvigil::device {

// The default stream is the per-thread one in calls that end in _ptsz.
constexpr cuda::Handle named_stream(cuda::Handle stream, bool per_thread) {
  return stream == 0 && per_thread ? cuda::kPerThreadStream : stream;
}

void begin_capture(cuda::Handle stream);
void end_capture(cuda::Handle stream);
bool began_capture(cuda::Handle stream);
// Whether the calling thread began one that is under way, or may be running its backward pass.
bool works_for_a_capture();

}  // namespace memvigil::device
