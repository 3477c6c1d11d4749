#pragma once

#include <map>
#include <string>
#include <vector>

#include "detect/step_need.h"
#include "track/peak_tracker.h"

namespace memvigil {

// What the sizes of a pass's tensors show.
struct TensorRoles {
  std::map<MemoryRole, std::string> types;  // "bfloat16 and float32"
  int64_t score_bytes = 0;
  bool has_narrow_loss = false;
};

// Gives logits, attention scores and the KV cache their roles, among `sites` and in `roles`. `refused` is the
// size of a request that failed, or 0.
TensorRoles find_tensor_roles(const SeenPass& seen, int64_t refused, RoleBytes& roles,
                              std::vector<PeakSite>& sites);

}  // namespace memvigil
