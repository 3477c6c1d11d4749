#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "holders/python_roots.h"

namespace memvigil::python {

// A breadth-first walk of Python's heap, which charges each object to the shortest path that reaches it.
//
// The job runs between any two calls, and the walk holds no reference. So a remembered address is never
// followed: an object is found again from its variable, by the slot that it has in each parent.
// Call everything with the other threads stopped.
class HeapWalk {
 public:
  using Index = uint32_t;
  static constexpr Index kNoNode = UINT32_MAX;

  struct Plan {
    size_t most_bytes = 0;  // for the walk's own tables
    size_t most_unweighed = 0;
    bool counts_host = true;
    bool whole = false;  // with the variables of every library, and what no variable refers to
    std::string standard_library;
    std::string own_package;
    uintptr_t owner = 0;  // the object that keeps native memory, or the class of those that do
  };

  struct Found {
    Object object = nullptr;      // null if it has gone
    Object key = nullptr;         // a variable's name, or a dict's key
    std::optional<size_t> index;  // in a list or tuple
    Object scope = nullptr;       // a variable's code object, or the name of its module
    bool in_library = false;
  };

  struct Weight {
    double heft;  // 1 is the least that a holder has
    double bytes, graph_bytes, view_bytes, owners;
    size_t length;
    double when;
  };

  explicit HeapWalk(Plan plan);

  // Call first whenever the job may have run. `now` is in any unit. `tensor_hooks` is torch's descriptor of
  // _backward_hooks, or null.
  void resume(double now, Object tensor_hooks);
  // Returns whether there is more to walk.
  bool advance(double seconds);

  // Nodes whose bytes only their own class can tell, such as tensors.
  const std::vector<Index>& unweighed() const { return unweighed_; }
  void charge(Index at, double bytes, double graph_bytes, double view_bytes, double now);

  // Ends the walk. From then on, each node's weight includes all that is charged to it.
  void add_up(double least_bytes);
  // Those that could be holders, heaviest first. kNoNode gives the variables.
  std::vector<Index> heavy_children(Index parent) const;
  Weight weight(Index at) const;

  Role role(Index at) const { return nodes_.at(at).role; }
  size_t size() const { return nodes_.size(); }
  bool is_users_class(Object type) const { return users_modules_.contains(module_of(type)); }
  Found find(Index at);

 private:
  enum class Stage : uint8_t {
    kModules,
    kFrames,
    kUsers,
    kLibraryFrames,
    kScan,
    kGenerators,
    kLibraries,
    kInstances,
    kLists,
    kDone
  };

  struct Node {
    Object address;
    Index parent;
    uint32_t slot;
    float bytes = 0;
    float owners = 0;  // of native memory
    float factor = 1;  // how many of its parent's items it stands for
    uint32_t length = 0;
    uint16_t tag = 0;    // of its class and its key, by which a replacement is known
    uint16_t round = 0;  // in which the address was last confirmed
    Role role;
    uint8_t references = 0;
    uint8_t time = 0;
    bool sampled : 1 = false;
    bool in_library : 1 = false;
    bool gone : 1 = false;
  };

  struct Extra {
    Index at;
    float graph_bytes, view_bytes;
  };

  bool work();
  void enter(Stage stage);
  bool add_next_module();
  void add_frames();
  bool scan_collector();
  void note_list(Object list);
  void add_instances();
  void add_lists();
  void add_sighted(CollectorScan::Sighting sighting);
  void visit_scope(Index at);
  void visit(Index at);
  void add_items(Index at, Object container);
  void add_referents(Index at, Object object, bool with_leaves);
  void offer(Object child, Index parent, uint32_t slot, double factor = 1, Object key = nullptr);
  Index add(Node node);
  Index& index_entry(Object object);
  bool is_followed(Object object, Role role);
  bool is_users_file(std::string_view file) const;
  bool is_users_function(Object function) const;
  const ClassTraits& traits(Object object);

  Object confirm(Index at);
  Object confirm_root(Node& node);
  Found child_of(const Node& parent, uint32_t slot);
  Variables variables_of(const Node& scope);
  const std::vector<Object>& referents_of(Object object);
  uint8_t time_index(double now);

  Plan plan_;
  size_t most_nodes_;
  std::vector<Node> nodes_;
  std::vector<Index> index_;  // by address, with open addressing
  std::vector<Index> unweighed_;
  std::vector<Extra> extras_;
  std::vector<double> times_;

  Stage stage_ = Stage::kModules;
  size_t next_module_ = 0;
  std::vector<Index> scopes_;  // that this stage has yet to visit, last first
  std::vector<Index> users_scopes_, library_frames_, generators_, library_modules_;
  Index next_ = 0;
  std::unordered_set<std::string> users_modules_;
  std::unordered_set<Object> users_classes_;
  CollectorScan scan_;
  std::unordered_map<Object, std::vector<Object>> instances_;  // by class
  size_t instance_count_ = 0;
  std::vector<std::pair<size_t, Object>> lists_;  // the longest that were sighted, by length
  std::unordered_map<Index, Object> classes_of_sighted_;

  // Good for one round.
  uint16_t round_ = 0;
  double now_ = 0;
  Object tensor_hooks_ = nullptr;
  std::unordered_map<Object, ClassTraits> traits_;
  std::optional<std::unordered_set<void*>> running_;
  std::vector<Object> referents_;
  Object referrer_ = nullptr;

  // After add_up().
  double least_bytes_ = 0;
  std::vector<float> graph_bytes_, view_bytes_;
  std::vector<Index> first_child_, variables_;
};

}  // namespace memvigil::python
