#include "monitors/peak/tensor_roles.h"

#include <algorithm>
#include <set>

#include "base/text.h"

namespace memvigil {
namespace {

using enum MemoryRole;

void give_role(PeakSite& site, MemoryRole role, RoleBytes& roles) {
  const int64_t bytes = std::min(site.bytes, roles[site.purpose.role]);
  roles[site.purpose.role] -= bytes;
  roles[site.purpose.role = role] += bytes;
}

// Without a graph a layer keeps nothing, unless it is a key and a value: two sites of one size.
void find_kv_cache(const ForwardPass& pass, RoleBytes& roles, std::vector<PeakSite>& sites) {
  constexpr uint32_t kFewestLayers = 3;
  std::vector<PeakSite*> kept;
  for (PeakSite& site : sites) {
    if (site.purpose.role == kActivations && site.blocks >= kFewestLayers &&
        static_cast<int>(site.blocks) <= pass.layers + 1)
      kept.push_back(&site);
  }
  for (PeakSite* site : kept) {
    const int64_t block = site->bytes / site->blocks;
    const auto is_twin = [&](const PeakSite* other) {
      return other != site && std::abs(other->bytes - site->bytes) <= block + block / 2;
    };
    if (std::ranges::any_of(kept, is_twin)) give_role(*site, kKvCache, roles);
  }
}

// A layer's constructor may make its weight itself, and then does so once for each layer.
bool is_weight_of_each_layer(const PeakSite& site, const ForwardPass& pass) {
  const PythonTrace& trace = site.trace->python;
  return site.purpose.role == kOther && pass.layers > 1 &&
         static_cast<int>(site.blocks) >= pass.layers / 2 + 1 &&
         site.bytes / site.blocks <= 2 * pass.model.largest_bytes &&
         std::any_of(trace.begin(), trace.begin() + std::min<ptrdiff_t>(std::ssize(trace), 2),
                     [](const PythonFrame& frame) { return frame.place->function == "__init__"; });
}

std::string describe_types(const ModelOutline& model, bool has_narrow, bool has_wide) {
  const std::string narrow = model.compute_type == "float32" ? "16 bits" : model.compute_type;
  return cat(has_narrow ? narrow : "", has_narrow && has_wide ? " and " : "", has_wide ? "float32" : "");
}

}  // namespace

TensorRoles find_tensor_roles(const SeenPass& seen, int64_t refused, RoleBytes& roles,
                              std::vector<PeakSite>& sites) {
  const ForwardPass& pass = seen.pass;
  const ModelOutline& model = pass.model;
  std::map<int, int64_t> logits;  // how many, by the size of an element
  std::set<int64_t> scores;
  bool has_wide_logits = false;
  for (PeakSite& site : sites) {
    if (is_weight_of_each_layer(site, pass)) give_role(site, kWeights, roles);
    const MemoryRole role = site.purpose.role;
    if (site.blocks == 0 || (role != kActivations && role != kGradients && role != kOther)) continue;
    const int64_t block = site.bytes / site.blocks;
    const auto kind = kind_of_tensor(pass, block);
    // The gradient of a head's weight has the size of logits, if there are as many tokens as features.
    if (!kind || (role == kGradients && std::abs(block - model.largest_bytes) < block / 64)) continue;
    give_role(site, kind->role, roles);
    kind->role == kLogits ? void(logits[kind->element_bytes] += site.blocks) : void(scores.insert(block));
  }
  TensorRoles found;
  if (!logits.empty()) found.types[kLogits] = describe_types(model, logits.contains(2), logits.contains(4));
  const bool is_wide = model.compute_type == "float32";
  if (!scores.empty()) {
    const bool has_both = *scores.rbegin() > *scores.begin() * 3 / 2;
    if (has_both || is_wide)
      found.types[kAttentionScores] = describe_types(model, has_both && !is_wide, true);
  }
  if (const auto kind = kind_of_tensor(pass, refused)) {
    kind->role == kLogits ? void(++logits[kind->element_bytes]) : void(scores.insert(refused));
  }
  has_wide_logits = logits.contains(4);
  found.has_narrow_loss = !has_wide_logits && logits[2] >= 3;
  found.score_bytes = scores.empty() ? 0 : *scores.begin();
  const auto is_backward = [](const PeakSite& site) {
    return site.purpose.phase == kBackwardPhase && site.purpose.role != kGradients;
  };
  if (!pass.keeps_graph && pass.has_tokens && std::ranges::none_of(sites, is_backward))
    find_kv_cache(pass, roles, sites);
  for (const MemoryRole role : {kWeights, kGradients, kSecondModel}) found.types[role] = model.weight_type;
  found.types[kKvCache] = model.compute_type;
  return found;
}

}  // namespace memvigil
