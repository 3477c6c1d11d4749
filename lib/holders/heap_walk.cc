#include "holders/heap_walk.h"

#include <algorithm>
#include <bit>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "model/code_roles.h"
#include "stack/ownership.h"

namespace memvigil::python {
namespace {

constexpr size_t kMostNodes = 200'000;
constexpr size_t kBytesPerNode = 56;      // with its part of the index, or later of the totals
constexpr size_t kMostModules = 1 << 14;  // at each end of sys.modules
constexpr size_t kMostVariables = 1 << 14;
constexpr size_t kLongestPath = 50'000;
constexpr size_t kLargeLeafBytes = 1024;  // a smaller one is charged to everything that refers to it
// Longer containers are sampled. Dicts are often namespaces, in which any one entry may matter.
constexpr size_t kWholeSequence = 128, kWholeDict = 1024, kWholeWithinSample = 32, kWholeReferents = 8192;
constexpr uint8_t kSharedReferences =
    8;  // these make an object common to a sample's items, not one item's own
constexpr double kFewestOwners = 8;

// Slots other than a container's or a scope's own.
constexpr uint32_t kReferentSlot = 1U << 31;
constexpr uint32_t kGlobalsSlot = kReferentSlot - 1, kHooksSlot = kReferentSlot - 2,
                   kSightedSlot = kReferentSlot - 3;

uint64_t hash_address(const void* address) { return mix(std::bit_cast<uintptr_t>(address), 0); }
uint16_t tag_of(const void* type, const void* key) { return mix(hash_address(type), hash_address(key)); }
bool is_scope(Role role) { return role >= Role::kNamespace; }

// It seldom changes, so censuses see the same items. An odd one suits pairs.
size_t stride_for(size_t count, size_t wanted) { return (size_t{1} << std::bit_width(count / wanted)) + 1; }

Object namespace_of(Object module) {
  const bool is_module = module != nullptr && api.PyType_IsSubtype(type_of(module), api.PyModule_Type) != 0;
  return is_module ? member(module, offset::kModuleDict) : nullptr;
}

bool is_public_name(Object key) {
  return is_str(key) && (length_of(key, Role::kLeaf) < 2 || api.PyUnicode_ReadChar(key, 0) != '_' ||
                         api.PyUnicode_ReadChar(key, 1) != '_');
}

Object cell_content(Object cell) { return cell == nullptr ? nullptr : member(cell, offset::kCellContent); }

// torch hides these from the collector while C++ also holds the tensor. Its getter only reads a pointer.
Object hooks_of(Object tensor, Object descriptor) {
  if (descriptor == nullptr) return nullptr;
  const auto get = member<Object (*)(Object, Object, Object)>(type_of(descriptor), offset::kTypeGet);
  Object hooks = get(descriptor, tensor, nullptr);
  if (hooks == nullptr) api.PyErr_Clear();
  const bool is_set = is_dict(hooks);
  api.Py_DecRef(hooks);
  return is_set ? hooks : nullptr;
}

}  // namespace

HeapWalk::HeapWalk(Plan plan)
    : plan_(std::move(plan)),
      most_nodes_(std::clamp<size_t>(plan_.most_bytes / kBytesPerNode, 1024, kMostNodes)) {
  nodes_.reserve(most_nodes_);
  index_.resize(2 * most_nodes_, kNoNode);
}

void HeapWalk::resume(double now, Object tensor_hooks) {
  if (++round_ == 0) {
    for (Node& node : nodes_) node.round = 0;
    round_ = 1;
  }
  now_ = now;
  tensor_hooks_ = tensor_hooks;
  referrer_ = nullptr;
  traits_.clear();
  running_.reset();
  if (stage_ == Stage::kScan) scan_.resume();
}

bool HeapWalk::advance(double seconds) {
  const double deadline = monotonic_seconds() + seconds;
  while (work()) {
    if (monotonic_seconds() >= deadline) return true;
  }
  return false;
}

// One bounded piece of work. Each stage names some variables, and then walks all that they reach.
bool HeapWalk::work() {
  if (stage_ == Stage::kDone) return false;
  if (stage_ == Stage::kModules ? add_next_module() : stage_ == Stage::kScan && scan_collector()) return true;
  // What the job's own variables reach must leave room for the rest.
  const bool is_full =
      nodes_.size() >= (plan_.whole && stage_ < Stage::kScan ? most_nodes_ / 2 : most_nodes_);
  if (!scopes_.empty()) {
    visit_scope(scopes_.back());
    scopes_.pop_back();
  } else if (next_ < nodes_.size() && !is_full) {
    visit(next_++);
  } else {
    next_ = nodes_.size();
    const bool is_last = stage_ == Stage::kLibraryFrames && !plan_.whole;
    enter(is_last ? Stage::kDone : static_cast<Stage>(static_cast<int>(stage_) + 1));
  }
  return true;
}

void HeapWalk::enter(Stage stage) {
  stage_ = stage;
  if (stage == Stage::kFrames) add_frames();
  if (stage == Stage::kUsers) scopes_ = std::move(users_scopes_);
  if (stage == Stage::kLibraryFrames) scopes_ = std::move(library_frames_);
  if (stage == Stage::kGenerators) scopes_ = std::move(generators_);
  if (stage == Stage::kLibraries) scopes_ = std::move(library_modules_);
  if (stage == Stage::kInstances) add_instances();
  if (stage == Stage::kLists) add_lists();
  std::ranges::reverse(scopes_);
}

bool HeapWalk::is_users_file(std::string_view file) const {
  if (const std::string_view installed = path_among_packages(file); !installed.empty())
    return claim_on_installed(installed) != Claim::kNone;
  return !file.empty() && !file.starts_with("<frozen") && !file.starts_with(plan_.standard_library);
}

bool HeapWalk::add_next_module() {
  Object modules = api.PyImport_GetModuleDict();
  if (!is_dict(modules) || nodes_.size() >= most_nodes_ / 2) return false;
  const Slots slots(modules, Role::kDict);
  if (next_module_ == kMostModules)
    next_module_ = std::max(slots.size() / 2, 2 * kMostModules) - kMostModules;
  if (2 * next_module_ >= slots.size()) return false;
  const auto slot = static_cast<uint32_t>(2 * next_module_++ + 1);
  Object variables = namespace_of(slots[slot]);
  if (!is_dict(variables) || index_entry(variables) != kNoNode) return true;
  std::string name = text_of(slots[slot - 1]);
  const bool is_own = name == "memvigil" || name.starts_with("memvigil.");
  const bool is_users = name == "__main__" || is_users_file(text_of(value_in(variables, api.dunder_file)));
  const Index at = add({.address = variables,
                        .parent = kNoNode,
                        .slot = slot,
                        .role = Role::kNamespace,
                        .in_library = !is_users});
  if (is_own || name.empty()) return true;
  std::vector<Index>& scopes = is_users ? users_scopes_ : library_modules_;
  scopes.insert(name == "__main__" ? scopes.begin() : scopes.end(), at);
  if (is_users) users_modules_.insert(std::move(name));
  return true;
}

void HeapWalk::add_frames() {
  std::unordered_map<Object, std::optional<bool>> is_users_code;  // nothing for memvigil's own
  for (void* frame : list_running_frames()) {
    if (nodes_.size() + 2 > most_nodes_ * 3 / 4) return;
    const Variables variables(frame);
    const auto [known, is_new] = is_users_code.try_emplace(variables.code());
    if (is_new) {
      const std::string file = variables.file();
      if (!file.starts_with(plan_.own_package) || variables.function() == "assert_no_leak")
        known->second = is_users_file(file);
    }
    if (!known->second) continue;
    const bool is_users = *known->second;
    const Index at = add({.address = frame,
                          .parent = kNoNode,
                          .tag = tag_of(variables.code(), nullptr),
                          .role = Role::kFrame,
                          .in_library = !is_users});
    (is_users ? users_scopes_ : library_frames_).push_back(at);
    // A script under runpy, a profiler or exec is in no module.
    if (is_users && is_dict(variables.globals()) && index_entry(variables.globals()) == kNoNode) {
      users_scopes_.push_back(add({.address = variables.globals(),
                                   .parent = at,
                                   .slot = kGlobalsSlot,
                                   .tag = tag_of(type_of(variables.globals()), nullptr),
                                   .role = Role::kNamespace}));
    }
  }
}

bool HeapWalk::scan_collector() {
  constexpr size_t kMostGenerators = 256, kMostOfAClass = 16, kMostInstances = 512;
  std::vector<CollectorScan::Sighting> sightings;
  const bool goes_on = scan_.advance(users_classes_, sightings);
  for (const auto [object, type] : sightings) {
    if (type == api.PyList_Type) {
      note_list(object);
    } else if (type != api.PyGen_Type) {
      std::vector<Object>& known = instances_[type];
      if (known.size() == kMostOfAClass || instance_count_ == kMostInstances ||
          index_entry(object) != kNoNode)
        continue;
      known.push_back(object);
      ++instance_count_;
    } else if (generators_.size() < kMostGenerators && nodes_.size() < most_nodes_ &&
               index_entry(object) == kNoNode) {
      const Variables variables = Variables::of_generator(object, referents_);
      referrer_ = nullptr;
      const std::string file = variables ? variables.file() : "";
      if (!is_users_file(file) || file.starts_with(plan_.own_package)) continue;
      generators_.push_back(
          add({.address = object, .parent = kNoNode, .slot = kSightedSlot, .role = Role::kGeneratorFrame}));
      classes_of_sighted_[generators_.back()] = type;
    }
  }
  return goes_on;
}

// What a comprehension or list() has gathered so far is in no variable.
void HeapWalk::note_list(Object list) {
  constexpr size_t kShortest = 4, kMostNoted = 4096;
  const size_t length = length_of(list, Role::kList);
  if (length < kShortest || index_entry(list) != kNoNode) return;
  lists_.emplace_back(length, list);
  if (lists_.size() < kMostNoted) return;
  std::ranges::nth_element(lists_, lists_.begin() + kMostNoted / 2, std::greater());
  lists_.resize(kMostNoted / 2);
}

void HeapWalk::add_instances() {
  for (const auto& [type, objects] : instances_) {
    for (Object object : objects) add_sighted({object, type});
  }
}

void HeapWalk::add_lists() {
  constexpr size_t kMostLists = 256;
  std::erase_if(lists_, [&](const auto& list) { return index_entry(list.second) != kNoNode; });
  std::ranges::sort(lists_, std::greater());
  lists_.resize(std::min(lists_.size(), kMostLists));
  for (const auto& [length, list] : lists_) add_sighted({list, api.PyList_Type});
}

void HeapWalk::add_sighted(CollectorScan::Sighting sighting) {
  if (index_entry(sighting.object) != kNoNode || !CollectorScan::is_alive(sighting)) return;
  const size_t at = nodes_.size();
  offer(sighting.object, kNoNode, kSightedSlot);
  if (nodes_.size() > at) classes_of_sighted_[at] = sighting.type;
}

void HeapWalk::visit_scope(Index at) {
  Object scope = confirm(at);
  if (scope == nullptr) return;
  if (nodes_[at].role != Role::kNamespace) {
    const Variables variables = variables_of(nodes_[at]);
    for (uint32_t slot = 0; variables && slot < std::min(variables.size(), kMostVariables); ++slot)
      offer(variables[slot], at, slot, 1, variables.name(slot));
    return;
  }
  const Slots slots(scope, Role::kDict);
  for (uint32_t slot = 0; slot < std::min(slots.size(), 2 * kMostVariables); slot += 2) {
    if (is_public_name(slots[slot])) offer(slots[slot + 1], at, slot + 1, 1, slots[slot]);
  }
}

void HeapWalk::visit(Index at) {
  Object object = is_scope(nodes_[at].role) ? nullptr : confirm(at);
  if (object == nullptr) return;
  const ClassTraits kind = traits(object);
  Node& node = nodes_[at];  // the table never moves
  if (kind.role != node.role) return;
  node.time = time_index(now_);
  const bool has_buffer = kind.role >= Role::kTensor && kind.role <= Role::kMmap;
  const bool is_weighed_later =
      (has_buffer || (kind.sizes_itself && plan_.counts_host)) && unweighed_.size() < plan_.most_unweighed;
  if (is_weighed_later) unweighed_.push_back(at);
  if (plan_.counts_host && !(is_weighed_later && kind.sizes_itself))
    node.bytes += static_cast<float>(size_of(object, kind.role));
  if (is_container(kind.role)) return add_items(at, object);
  if (kind.role == Role::kLeaf) return;
  if (kind.role == Role::kFunction && !is_users_function(object)) {
    Object closure = api.PyFunction_GetClosure(object);
    for (uint32_t slot = 0; closure != nullptr && slot < length_of(closure, Role::kTuple); ++slot)
      offer(cell_content(Slots(closure, Role::kTuple)[slot]), at, slot);
    return;
  }
  add_referents(at, object, true);
  if (kind.role == Role::kTensor) offer(hooks_of(object, tensor_hooks_), at, kHooksSlot);
  if (kind.role != Role::kObject) return;  // any other is weighed
  if (std::bit_cast<uintptr_t>(type_of(object)) == plan_.owner) node.owners = 1;
  if (std::bit_cast<uintptr_t>(object) == plan_.owner) node.owners = kFewestOwners;
}

void HeapWalk::add_items(Index at, Object container) {
  const Role role = nodes_[at].role;
  const size_t length = length_of(container, role);
  nodes_[at].length = std::min<size_t>(length, UINT32_MAX);
  if (role == Role::kDeque) {
    add_referents(at, container, true);
    return;
  }
  const Slots slots(container, role);
  const size_t width = role == Role::kDict ? 2 : 1;
  const size_t entries = std::min<size_t>(slots.size(), kSightedSlot) / width;
  const size_t whole = nodes_[at].sampled    ? kWholeWithinSample
                       : role == Role::kDict ? kWholeDict
                                             : kWholeSequence;
  // A hash table that was once large is mostly empty slots.
  const bool is_sampled = length > whole || entries > 16 * kWholeDict;
  const size_t wanted =
      std::min(whole, kWholeSequence) * std::min<size_t>(entries / std::max<size_t>(length, 1), 64);
  const size_t stride = is_sampled ? stride_for(entries, std::max<size_t>(wanted, 1)) : 1;
  size_t taken = 0;
  for (size_t entry = 0; is_sampled && entry < entries; entry += stride)
    taken += slots[entry * width] != nullptr ? 1 : 0;
  const double factor = taken == 0 ? 1 : static_cast<double>(length) / static_cast<double>(taken);
  for (size_t entry = 0; entry < entries; entry += stride) {
    const auto slot = static_cast<uint32_t>(entry * width);
    offer(slots[slot], at, slot, factor);
    if (role == Role::kDict) offer(slots[slot + 1], at, slot + 1, factor, slots[slot]);
  }
  Object type = type_of(container);
  const bool may_have_attributes = type != api.PyList_Type && type != api.PyTuple_Type &&
                                   type != api.PyDict_Type && type != api.PySet_Type &&
                                   type != api.PyFrozenSet_Type;
  if (may_have_attributes && !is_sampled) add_referents(at, container, false);
}

// Without leaves, only what is new is added: the rest has been counted as items.
void HeapWalk::add_referents(Index at, Object object, bool with_leaves) {
  const std::vector<Object>& referents = referents_of(object);
  const Node& node = nodes_[at];
  const bool is_deque = node.role == Role::kDeque;
  const size_t whole = node.sampled ? (is_deque ? kWholeWithinSample : kWholeDict)
                       : is_deque   ? kWholeSequence
                                    : kWholeReferents;
  const size_t stride =
      referents.size() > whole ? stride_for(referents.size(), std::min(whole, kWholeDict)) : 1;
  const size_t taken = (referents.size() + stride - 1) / stride;
  const double factor = stride == 1 ? 1
                                    : static_cast<double>(std::max<size_t>(referents.size(), node.length)) /
                                          static_cast<double>(taken);
  for (size_t slot = 0; slot < referents.size(); slot += stride) {
    Object child = referents[slot];
    if (with_leaves || (index_entry(child) == kNoNode && traits(child).role != Role::kLeaf))
      offer(child, at, kReferentSlot | static_cast<uint32_t>(slot), factor);
  }
}

void HeapWalk::offer(Object child, Index parent, uint32_t slot, double factor, Object key) {
  if (child == nullptr || type_of(child) == nullptr) return;  // a type that is not readied has no class
  if (const Index known = index_entry(child); known != kNoNode) {
    nodes_[known].references = std::min<int>(nodes_[known].references + 1, kSharedReferences);
    return;
  }
  const Role role = traits(child).role;
  if (const size_t bytes = role == Role::kLeaf ? size_of(child, role) : SIZE_MAX; bytes < kLargeLeafBytes) {
    if (plan_.counts_host && parent != kNoNode)
      nodes_[parent].bytes += static_cast<float>(static_cast<double>(bytes) * factor);
    return;
  }
  if (nodes_.size() == most_nodes_ || !is_followed(child, role)) return;
  add({.address = child,
       .parent = parent,
       .slot = slot,
       .factor = static_cast<float>(factor),
       .tag = tag_of(type_of(child), key),
       .role = role,
       .sampled = factor > 1 || (parent != kNoNode && nodes_[parent].sampled)});
}

HeapWalk::Index HeapWalk::add(Node node) {
  node.round = round_;
  nodes_.push_back(node);
  return index_entry(node.address) = static_cast<Index>(nodes_.size() - 1);
}

HeapWalk::Index& HeapWalk::index_entry(Object object) {
  size_t at = (hash_address(object) >> 32) * index_.size() >> 32;
  while (index_[at] != kNoNode && nodes_[index_[at]].address != object)
    at = at + 1 == index_.size() ? 0 : at + 1;
  return index_[at];
}

bool HeapWalk::is_followed(Object object, Role role) {
  constexpr size_t kMostClasses = 8192;
  if (role == Role::kClass) {
    const bool is_users = is_users_class(object);
    if (is_users && users_classes_.size() < kMostClasses) users_classes_.insert(object);
    return is_users || stage_ == Stage::kLibraries;
  }
  if (role == Role::kFunction)
    return api.PyFunction_GetClosure(object) != nullptr || is_users_function(object);
  if (role == Role::kBuiltinFunction) {  // such as a list's append
    Object self = api.PyCFunction_GetSelf(object);
    return self != nullptr && type_of(self) != nullptr && is_container(traits(self).role);
  }
  return role != Role::kIgnored;
}

bool HeapWalk::is_users_function(Object function) const {
  return users_modules_.contains(text_of(api.PyFunction_GetModule(function)));
}

const ClassTraits& HeapWalk::traits(Object object) {
  const auto [known, is_new] = traits_.try_emplace(type_of(object));
  if (is_new) known->second = traits_of(type_of(object));
  return known->second;
}

const std::vector<Object>& HeapWalk::referents_of(Object object) {
  if (referrer_ != object) list_referents(object, referents_);
  referrer_ = object;
  return referents_;
}

Variables HeapWalk::variables_of(const Node& scope) {
  if (scope.role == Role::kFrame) return Variables(scope.address);
  referrer_ = nullptr;
  return Variables::of_generator(scope.address, referents_);
}

uint8_t HeapWalk::time_index(double now) {
  if (times_.empty() || (times_.back() != now && times_.size() <= UINT8_MAX)) times_.push_back(now);
  return times_.size() - 1;
}

// What is in that slot now. The parent has been confirmed, and its class is asked afresh what it is.
HeapWalk::Found HeapWalk::child_of(const Node& parent, uint32_t slot) {
  Object object = parent.address;
  if (parent.role == Role::kFrame || parent.role == Role::kGeneratorFrame) {
    const Variables variables = variables_of(parent);
    if (!variables) return {};
    if (slot == kGlobalsSlot) return {variables.globals()};
    return {.object = variables[slot], .key = variables.name(slot), .scope = variables.code()};
  }
  const Role role = container_role(type_of(object));
  if (slot == kHooksSlot) return {hooks_of(object, tensor_hooks_)};
  if (slot >= kReferentSlot) {
    if (role != Role::kObject && Slots(object, role).size() > 32 * kWholeDict) return {};
    const std::vector<Object>& referents = referents_of(object);
    return {slot - kReferentSlot < referents.size() ? referents[slot - kReferentSlot] : nullptr};
  }
  if (type_of(object) == api.PyFunction_Type) {
    Object closure = api.PyFunction_GetClosure(object);
    return {closure == nullptr ? nullptr : cell_content(Slots(closure, Role::kTuple)[slot])};
  }
  const Slots slots(object, role);
  Found found{slots[slot]};
  if (role == Role::kDict && slot % 2 == 1) found.key = slots[slot - 1];
  if (role == Role::kList || role == Role::kTuple) found.index = slot;
  return found;
}

Object HeapWalk::confirm_root(Node& node) {
  if (node.slot == kSightedSlot) {
    Object type = classes_of_sighted_.at(static_cast<Index>(&node - nodes_.data()));
    return CollectorScan::is_alive({node.address, type}) ? node.address : nullptr;
  }
  if (node.role == Role::kFrame) {
    if (!running_) {
      const std::vector<void*> frames = list_running_frames();
      running_.emplace(frames.begin(), frames.end());
    }
    const bool is_same =
        running_->contains(node.address) && tag_of(Variables(node.address).code(), nullptr) == node.tag;
    return is_same ? node.address : nullptr;
  }
  // When sys.modules grows, its entries move down into the gaps that imports have left.
  constexpr uint32_t kFarthestMove = 8192;
  const Slots slots(api.PyImport_GetModuleDict(), Role::kDict);
  for (uint32_t move = 0; move < std::min(kFarthestMove, node.slot + 1); move += 2) {
    if (namespace_of(slots[node.slot - move]) != node.address) continue;
    node.slot -= move;
    return node.address;
  }
  return nullptr;
}

// A step may replace an object, as `text += line` does. What has its class and its key then stands for it.
Object HeapWalk::confirm(Index at) {
  std::vector<Index> path;
  Index known = at;
  for (; known != kNoNode && nodes_[known].round != round_ && !nodes_[known].gone;
       known = nodes_[known].parent) {
    if (path.size() == kLongestPath) {
      nodes_[at].gone = true;
      return nullptr;
    }
    path.push_back(known);
  }
  bool is_there = known == kNoNode || !nodes_[known].gone;
  for (auto step = path.rbegin(); step != path.rend(); ++step) {
    Node& node = nodes_[*step];
    if (is_there && node.parent == kNoNode) {
      is_there = confirm_root(node) != nullptr;
    } else if (is_there) {
      const Found found = child_of(nodes_[node.parent], node.slot);
      is_there = found.object != nullptr && type_of(found.object) != nullptr &&
                 tag_of(type_of(found.object), found.key) == node.tag;
      if (is_there) node.address = found.object;
    }
    node.round = round_;
    node.gone = !is_there;
  }
  return is_there ? nodes_[at].address : nullptr;
}

HeapWalk::Found HeapWalk::find(Index at) {
  const Node& node = nodes_.at(at);
  if (confirm(at) == nullptr) return {};
  if (node.parent == kNoNode) return {node.address};
  const Node& parent = nodes_[node.parent];
  Found found = child_of(parent, node.slot);
  found.in_library = parent.in_library;
  if (parent.role == Role::kNamespace && parent.parent == kNoNode)
    found.scope = Slots(api.PyImport_GetModuleDict(), Role::kDict)[parent.slot - 1];
  return found;
}

void HeapWalk::charge(Index at, double bytes, double graph_bytes, double view_bytes, double now) {
  Node& node = nodes_.at(at);
  node.bytes += static_cast<float>(bytes);
  node.time = time_index(now);
  if (graph_bytes > 0 || view_bytes > 0)
    extras_.push_back({at, static_cast<float>(graph_bytes), static_cast<float>(view_bytes)});
}

void HeapWalk::add_up(double least_bytes) {
  least_bytes_ = least_bytes;
  stage_ = Stage::kDone;
  index_ = std::vector<Index>();
  for (Node& node : nodes_) {
    if (node.sampled)
      node.factor = node.references == kSharedReferences ? 1 : node.factor * nodes_[node.parent].factor;
    node.bytes *= node.factor;
    node.owners *= node.factor;
  }
  graph_bytes_.resize(nodes_.size());
  view_bytes_.resize(nodes_.size());
  for (const Extra& extra : extras_) {
    graph_bytes_[extra.at] += extra.graph_bytes * nodes_[extra.at].factor;
    view_bytes_[extra.at] += extra.view_bytes * nodes_[extra.at].factor;
  }
  first_child_.resize(nodes_.size(), kNoNode);
  for (auto at = static_cast<Index>(nodes_.size()); at-- > 0;) {
    const Node& node = nodes_[at];
    if (is_scope(node.role)) continue;
    if (node.parent == kNoNode || is_scope(nodes_[node.parent].role)) {
      if (weight(at).heft >= 1) variables_.push_back(at);
      continue;
    }
    nodes_[node.parent].bytes += node.bytes;
    nodes_[node.parent].owners += node.owners;
    graph_bytes_[node.parent] += graph_bytes_[at];
    view_bytes_[node.parent] += view_bytes_[at];
    first_child_[node.parent] = at;
  }
}

HeapWalk::Weight HeapWalk::weight(Index at) const {
  const Node& node = nodes_.at(at);
  return {std::max(node.bytes / least_bytes_, node.owners / kFewestOwners),
          node.bytes,
          graph_bytes_.at(at),
          view_bytes_.at(at),
          node.owners,
          node.length,
          times_.empty() ? now_ : times_[node.time]};
}

std::vector<HeapWalk::Index> HeapWalk::heavy_children(Index parent) const {
  constexpr size_t kMostBranches = 64, kMostRoots = 256;
  std::vector<std::pair<double, Index>> heavy;
  const auto consider = [&](Index at) {
    // An item of a sample has the weight of many, and is no holder by itself.
    if (const double heft = weight(at).heft; heft >= 1 && nodes_[at].factor == 1)
      heavy.emplace_back(-heft, at);
  };
  if (parent == kNoNode) {
    std::ranges::for_each(variables_, consider);
  } else {
    for (Index at = first_child_.at(parent); at < nodes_.size() && nodes_[at].parent == parent; ++at)
      consider(at);
  }
  const size_t count = std::min(heavy.size(), parent == kNoNode ? kMostRoots : kMostBranches);
  std::ranges::partial_sort(heavy, heavy.begin() + static_cast<ptrdiff_t>(count));
  std::vector<Index> children;
  for (size_t at = 0; at < count; ++at) children.push_back(heavy[at].second);
  return children;
}

}  // namespace memvigil::python
