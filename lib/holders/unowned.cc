#include "holders/unowned.h"

#include <algorithm>
#include <array>
#include <map>
#include <new>
#include <unordered_map>
#include <unordered_set>

#include "base/clock.h"
#include "holders/python_objects.h"
#include "runtime/process_state.h"

namespace memvigil::python {
namespace {

bool is_scalar(Object object) {
  constexpr size_t kLongestStr = 256;
  Object type = type_of(object);
  return is_none(object) || type == api.PyLong_Type || type == api.PyBool_Type || type == api.PyFloat_Type ||
         (type == api.PyUnicode_Type && length_of(object, Role::kLeaf) <= kLongestStr);
}

bool is_tuple(Object object) { return object != nullptr && type_of(object) == api.PyTuple_Type; }

bool is_short_tuple_of_scalars(Object object) {
  constexpr ptrdiff_t kLongest = 4;
  bool is_plain = is_tuple(object) && api.PyTuple_Size(object) <= kLongest;
  for (ptrdiff_t at = 0; is_plain && at < api.PyTuple_Size(object); ++at)
    is_plain = is_scalar(api.PyTuple_GetItem(object, at));
  return is_plain;
}

// Null for an object that refuses, or for None.
Owned unless_failed(Object result) {
  if (result == nullptr) api.PyErr_Clear();
  Owned owned(result);
  return is_none(result) ? nullptr : std::move(owned);
}

// A step is a native function, or a tuple of one and its further arguments.
Owned take_steps(Object start, Object steps) {
  Owned value(keep(start));
  for (ptrdiff_t at = 0; value && at < api.PyTuple_Size(steps); ++at) {
    Object step = api.PyTuple_GetItem(steps, at);
    std::array<Object, 6> arguments{value.get()};
    const size_t count = is_tuple(step) ? std::min<size_t>(api.PyTuple_Size(step), arguments.size()) : 1;
    for (size_t index = 1; index < count; ++index) arguments[index] = api.PyTuple_GetItem(step, index);
    value = unless_failed(
        vectorcall(is_tuple(step) ? api.PyTuple_GetItem(step, 0) : step, arguments.data(), count));
  }
  return value;
}

// Takes the reference to `item`. On a failure, `list` is null from then on.
void append(Owned& list, Object item) {
  const Owned owned(item);
  if (list && (item == nullptr || api.PyList_Append(list.get(), item) != 0)) list.reset();
}

Object read_value(Object /*self*/, Object arguments) {
  Object start = nullptr, steps = nullptr;
  if (api.PyArg_ParseTuple(arguments, "OO!", &start, api.PyTuple_Type, &steps) == 0) return nullptr;
  return or_none(take_steps(start, steps).release());
}

Object read_each(Object /*self*/, Object arguments) {
  Object start = nullptr, readings = nullptr;
  if (api.PyArg_ParseTuple(arguments, "OO!", &start, api.PyTuple_Type, &readings) == 0) return nullptr;
  Owned values(api.PyList_New(0));
  for (ptrdiff_t at = 0; values && at < api.PyTuple_Size(readings); ++at)
    append(values, or_none(take_steps(start, api.PyTuple_GetItem(readings, at)).release()));
  return values.release();
}

Object glance(Object /*self*/, Object object) { return glance_at(object); }

Object glance_at_items(Object /*self*/, Object iterable) {
  constexpr int kMostItems = 1024;
  const Owned iterator(api.PyObject_GetIter(iterable));
  Owned glances(iterator ? api.PyList_New(0) : nullptr);
  for (int count = 0; glances && count < kMostItems; ++count) {
    const Owned item(api.PyIter_Next(iterator.get()));
    if (!item) break;
    append(glances, glance_at(item.get()));
  }
  if (glances) api.PyErr_Clear();  // with no GIL, another thread may have changed it
  return glances.release();
}

// Its attributes of these names would call the job's audit hooks.
Object function_parts(Object /*self*/, Object function) {
  if (type_of(function) != api.PyFunction_Type) return none();
  return api.Py_BuildValue("(ONNN)", api.PyFunction_GetCode(function),
                           or_none(keep(api.PyFunction_GetClosure(function))),
                           or_none(keep(api.PyFunction_GetDefaults(function))),
                           or_none(keep(api.PyFunction_GetKwDefaults(function))));
}

// Reads the newest nodes of an autograd graph, by their sequence numbers.
class GraphReader {
 public:
  GraphReader(Object seen, Object steps, Object leaf_steps, double seconds)
      : seen_(seen), steps_(steps), leaf_steps_(leaf_steps), seconds_(seconds), start_(monotonic_seconds()) {}

  Object read(Object root, long most_nodes) {
    constexpr double kShareForNewest = 0.6;
    const long newest = sequence_of(root);
    long reached = newest, count = 0;
    Nodes queue;
    queue.emplace(newest, keep(root));
    while (!queue.empty() && count < most_nodes && has_time(count, kShareForNewest)) {
      const auto node = queue.extract(std::prev(queue.end()));
      if (is_seen(node.key())) continue;  // another tensor's graph has it
      reached = node.key();
      ++count;
      const Owned number(api.Py_BuildValue("l", reached));
      if (!number || api.PySet_Add(seen_, number.get()) != 0) return nullptr;
      read_saved_tensors(node.mapped().get());
      queue.merge(unseen_inputs(node.mapped().get()));
    }
    const long oldest = queue.empty() ? reached : descend(std::move(queue));
    const double scale = static_cast<double>(newest - oldest + 1) / static_cast<double>(newest - reached + 1);
    return saved_ && leaves_
               ? api.Py_BuildValue("(lOOd)", count, saved_.get(), leaves_.get(), std::max(scale, 1.0))
               : nullptr;
  }

 private:
  using Nodes = std::map<long, Owned>;
  static constexpr ptrdiff_t kMostInputs = 256;
  static constexpr long kNoSequence = 1L << 62;  // AccumulateGrad's number is higher still

  bool has_time(long nodes, double share) const {
    constexpr long kFewestNodes = 32;
    return nodes <= kFewestNodes || monotonic_seconds() - start_ < share * seconds_;
  }

  static long sequence_of(Object node) {
    const Owned number = unless_failed(api.PyObject_CallMethod(node, "_sequence_nr", nullptr));
    const long sequence = number ? api.PyLong_AsLong(number.get()) : -1;
    if (sequence < 0) api.PyErr_Clear();
    return sequence < 0 ? kNoSequence : std::min(sequence, kNoSequence);
  }

  bool is_seen(long sequence) const {
    const Owned number = unless_failed(api.Py_BuildValue("l", sequence));
    return !number || api.PySet_Contains(seen_, number.get()) != 0;
  }

  Nodes unseen_inputs(Object node) {
    Nodes inputs;
    const Owned edges = unless_failed(api.PyObject_GetAttrString(node, "next_functions"));
    const ptrdiff_t count = is_tuple(edges.get()) ? api.PyTuple_Size(edges.get()) : 0;
    for (ptrdiff_t at = 0; at < std::min(count, kMostInputs); ++at) {
      Object edge = api.PyTuple_GetItem(edges.get(), at);
      Object input = is_tuple(edge) ? api.PyTuple_GetItem(edge, 0) : nullptr;
      const long sequence = input == nullptr || is_none(input) ? kNoSequence : sequence_of(input);
      if (sequence != kNoSequence && !is_seen(sequence)) inputs.emplace(sequence, Owned(keep(input)));
      if (sequence == kNoSequence && input != nullptr && !is_none(input)) read_leaf(input);
    }
    return inputs;
  }

  // The oldest number. A graph too long to descend is taken to be as old as the job, so that its growth
  // shows.
  long descend(Nodes nodes) {
    constexpr long kLongestDescent = 4000;
    for (long count = 0; count < kLongestDescent && has_time(count, 1); ++count) {
      Nodes inputs = unseen_inputs(nodes.begin()->second.get());
      if (inputs.empty()) return nodes.begin()->first;
      nodes = std::move(inputs);
    }
    return 0;
  }

  // Those of _raw_saved_*, since reading _saved_* would run the job's unpack hooks.
  const std::vector<Owned>& saved_names(Object type) {
    const auto [known, is_new] = saved_names_.try_emplace(type);
    const Owned names = is_new ? unless_failed(api.PyObject_Dir(type)) : nullptr;
    for (ptrdiff_t at = 0; names && at < api.PyList_Size(names.get()); ++at) {
      Object name = api.PyList_GetItem(names.get(), at);
      if (text_of(name).starts_with("_raw_saved_")) known->second.push_back(Owned(keep(name)));
    }
    return known->second;
  }

  // The node that accumulates a weight's gradient keeps that weight, and so the gradient too.
  void read_leaf(Object node) {
    constexpr size_t kMostLeaves = 256;
    if (read_leaves_.size() == kMostLeaves || !read_leaves_.insert(node).second) return;
    if (Owned facts = take_steps(node, leaf_steps_)) append(leaves_, facts.release());
    kept_leaves_.emplace_back(keep(node));
  }

  void read_saved_tensors(Object node) {
    for (const Owned& name : saved_names(type_of(node))) {
      const Owned saved =
          unless_failed(api.PyObject_GetAttr(node, name.get()));  // backward() may have freed it
      const ptrdiff_t count = is_tuple(saved.get()) ? api.PyTuple_Size(saved.get()) : saved ? 1 : 0;
      for (ptrdiff_t at = 0; at < std::min(count, kMostInputs); ++at) {
        Object one = is_tuple(saved.get()) ? api.PyTuple_GetItem(saved.get(), at) : saved.get();
        if (Owned facts = take_steps(one, steps_)) append(saved_, facts.release());
      }
    }
  }

  Object seen_, steps_, leaf_steps_;
  double seconds_, start_;
  Owned saved_{api.PyList_New(0)};
  Owned leaves_{api.PyList_New(0)};
  std::unordered_set<Object> read_leaves_;
  std::vector<Owned> kept_leaves_;  // so that no address comes twice
  std::unordered_map<Object, std::vector<Owned>> saved_names_;
};

Object read_graph(Object /*self*/, Object arguments) {
  Object root = nullptr, seen = nullptr, steps = nullptr, leaf_steps = nullptr;
  long most_nodes = 0;
  double seconds = 0;
  if (api.PyArg_ParseTuple(arguments, "OldO!O!O!", &root, &most_nodes, &seconds, api.PySet_Type, &seen,
                           api.PyTuple_Type, &steps, api.PyTuple_Type, &leaf_steps) == 0)
    return nullptr;
  try {
    return GraphReader(seen, steps, leaf_steps, seconds).read(root, most_nodes);
  } catch (const std::bad_alloc&) {
    return api.PyErr_NoMemory();
  }
}

Object if_exactly(Object /*self*/, Object arguments) {
  Object object = nullptr, type = nullptr;
  if (api.PyArg_ParseTuple(arguments, "OO", &object, &type) == 0) return nullptr;
  return type_of(object) == type ? keep(object) : none();
}

Object call_method(Object /*self*/, Object arguments) {
  Object object = nullptr;
  const char* name = nullptr;
  if (api.PyArg_ParseTuple(arguments, "Os", &object, &name) == 0) return nullptr;
  return api.PyObject_CallMethod(object, name, nullptr);
}

constexpr std::array<MethodDefinition, 8> kUnownedFunctions{{
    {"read", read_value},
    {"read_each", read_each},
    {"if_exactly", if_exactly},
    {"call_method", call_method},
    {"glance", glance, kOneArgument},
    {"glance_at_items", glance_at_items, kOneArgument},
    {"function_parts", function_parts, kOneArgument},
    {"read_graph", read_graph},
}};

}  // namespace

Object glance_at(Object object, bool is_key) {
  Role role = Role::kObject;
  guarded([&] { role = role_of(type_of(object)); });
  const bool is_plain = is_scalar(object) || (is_key && is_short_tuple_of_scalars(object));
  return api.Py_BuildValue("(NOsO)", api.PyLong_FromVoidPtr(object), type_of(object),
                           kRoleNames.at(static_cast<size_t>(role)), is_plain ? object : api._Py_NoneStruct);
}

std::span<const MethodDefinition> unowned_functions() { return kUnownedFunctions; }

}  // namespace memvigil::python
