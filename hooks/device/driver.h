#pragma once

#include <cstdint>
#include <optional>

#include "device/cuda_abi.h"
#include "model/domain.h"

// Questions to the CUDA driver that the job has loaded, asked on the job's thread next to its own call.
// None of them loads the driver, initialises it or creates a context.
namespace memvigil::device {

// No driver function may be called within a callback of CUPTI's. For as long as this lives, the thread asks
// the driver nothing, and the questions below get the best answer that can be had without it.
class WithinCallback {
 public:
  WithinCallback(cuda::Handle context, int ordinal);
  WithinCallback(const WithinCallback&) = delete;
  WithinCallback& operator=(const WithinCallback&) = delete;
  ~WithinCallback();
};

// The domain of a device, whose capacity and UUID the watch learns on the way. None past the last domain.
std::optional<Domain> domain_of_device(int ordinal);

// Of this thread's context. Without a driver to ask, device 0.
std::optional<Domain> current_domain();
cuda::Handle current_context();

bool is_capturing(cuda::Handle stream);
bool primary_context_is_active(int ordinal);

struct Placement {
  std::optional<Domain> domain;
  bool managed = false;
  cuda::Handle pool = 0;
};

// Where a stream-ordered allocation went, which its stream or pool decides.
Placement placement_of(cuda::Address address);

// What the driver keeps for the allocation nodes of graphs.
std::optional<int64_t> graph_bytes(int ordinal);

// Tells the tracker what one of the driver's pools has reserved.
void read_pool_size(cuda::Handle pool);

// Known only for the device of this thread's context.
std::optional<int64_t> free_bytes(Domain domain);

}  // namespace memvigil::device
