#include "holders/native_module.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "alert/cures/leak_cures.h"
#include "alert/holder_words.h"
#include "base/clock.h"
#include "base/known_words.h"
#include "base/text.h"
#include "base/units.h"
#include "holders/heap_walk.h"
#include "holders/unowned.h"
#include "python/hooks.h"
#include "runtime/process_state.h"

namespace memvigil::python {
namespace {

constexpr const char* kWalkName = "memvigil.walk";

constinit std::atomic<HolderBoard*> search_board = nullptr;
constinit std::atomic<int> search_board_pid = 0;

HolderBoard* own_board() { return search_board_pid == getpid() ? search_board.load() : nullptr; }

// `make` gives a new reference for each item.
template <typename Items, typename Make>
Object list_of(const Items& items, Make make) {
  Object list = api.PyList_New(0);
  bool is_whole = list != nullptr;
  for (const auto& item : items) {
    Object made = make(item);
    is_whole = is_whole && made != nullptr && api.PyList_Append(list, made) == 0;
    api.Py_DecRef(made);
  }
  if (!is_whole) api.Py_DecRef(list);
  return is_whole ? list : nullptr;
}

// Python objects are made afterwards, since making one may start a collection.
template <typename Read>
Object list_read(Read read) {
  std::vector<Owned> kept;
  guarded([&] {
    with_threads_stopped([&] {
      const std::vector<Object> objects = read();
      kept.reserve(objects.size());
      for (Object object : objects) kept.emplace_back(keep(object));
    });
  });
  return list_of(kept, [](const Owned& object) { return or_none(keep(object.get())); });
}

HeapWalk* walk_in(Object capsule) {
  return static_cast<HeapWalk*>(api.PyCapsule_GetPointer(capsule, kWalkName));
}

int to_walk(Object capsule, HeapWalk** walk) { return (*walk = walk_in(capsule)) != nullptr ? 1 : 0; }

// torch's getter may take a lock, which a stopped thread may hold.
Object usable_hooks(Object descriptor) {
  return !api.free_threaded && api.PyObject_IsTrue(descriptor) == 1 ? descriptor : nullptr;
}

Object seconds_now(Object /*self*/, Object /*arguments*/) {
  return api.Py_BuildValue("d", monotonic_seconds());
}

Object is_wanted(Object /*self*/, Object /*arguments*/) {
  bool wanted = false;
  guarded([&] { wanted = settings().holders; });
  return api.Py_BuildValue("i", wanted ? 1 : 0);
}

Object warn_of(Object /*self*/, Object arguments) {
  const char* text = nullptr;
  if (api.PyArg_ParseTuple(arguments, "y", &text) == 0) return nullptr;
  guarded([&] {
    warn_now(text);
    note_gap(text);
  });
  return none();
}

Object held_leaks(Object /*self*/, Object /*arguments*/) {
  std::shared_ptr<const HolderBoard::Notice> notice;
  guarded([&] { notice = own_board() == nullptr ? nullptr : own_board()->notice(); });
  if (notice == nullptr) return none();
  Object leaks = list_of(notice->leaks, [](const HolderBoard::HeldLeak& leak) {
    return api.Py_BuildValue("{sy ss sd sd sd si si si si sK si si}", "id", leak.id.c_str(), "domain",
                             leak.domain.name().c_str(), "bytes", static_cast<double>(leak.bytes), "step",
                             leak.bytes_per_step, "second", leak.bytes_per_second, "has_holder",
                             int{leak.has_holder}, "in_cache", int{leak.in_cache}, "in_compiler",
                             int{leak.in_compiler}, "periodic", int{leak.periodic}, "owner",
                             static_cast<unsigned long long>(leak.owner.address), "owner_is_class",
                             int{leak.owner.is_class}, "awaits_owner", int{leak.awaits_owner});
  });
  return api.Py_BuildValue("(KN)", static_cast<unsigned long long>(notice->revision), leaks);
}

Object search_room(Object /*self*/, Object /*arguments*/) {
  const HolderBoard* board = own_board();
  return api.Py_BuildValue("L", static_cast<long long>(board == nullptr ? 0 : board->room()));
}

// From the fields of _holders/record.py. One that is missing stays as it is.
Holder read_holder(Object fields) {
  const auto read = [&](const char* name, const char* format, auto value) {
    Object field = api.PyDict_GetItemString(fields, name);
    if (field != nullptr && api.PyArg_Parse(field, format, &value) == 0) api.PyErr_Clear();
    return value;
  };
  const auto text = [&](const char* name) {
    constexpr size_t kLongestText = 1000;
    return std::string(std::string_view(read(name, "y", "")).substr(0, kLongestText));
  };
  const auto flag = [&](const char* name) { return read(name, "p", 0) != 0; };
  const auto count = [&](const char* name) {
    return static_cast<int64_t>(std::clamp(read(name, "d", 0.0), 0.0, 0x1p62));
  };
  // As exact as a recording keeps it.
  const auto rate = [&](const char* name) { return std::round(read(name, "d", 0.0) * 1e6) / 1e6; };
  return {.form = enum_named<Holder::Form>(Holder::kFormNames, text("form")).value(),
          .kept = enum_named<Holder::Kept>(Holder::kKeptNames, text("kept")).value(),
          .holding = enum_named<Holding>(kHoldingNames, text("holding")).value(),
          .path = text("path"),
          .scope = text("scope"),
          .whole = text("whole"),
          .in_library = flag("in_library"),
          .rival = text("rival"),
          .noun = text("noun"),
          .item_noun = text("item_noun"),
          .length = count("length"),
          .bytes = count("size"),
          .item_rate = rate("item_rate"),
          .byte_rate = rate("byte_rate"),
          .per_step = flag("per_step"),
          .span = rate("span"),
          .capacity = count("capacity"),
          .capacity_name = text("capacity_name"),
          .bytes_to_come = count("bytes_to_come"),
          .resetter = text("resetter")};
}

Object report_holder(Object /*self*/, Object arguments) {
  const char* id = nullptr;
  Object fields = nullptr;
  if (api.PyArg_ParseTuple(arguments, "yO!", &id, api.PyDict_Type, &fields) == 0) return nullptr;
  guarded([&] {
    if (HolderBoard* board = own_board()) board->post({id, read_holder(fields)});
  });
  return none();
}

Object holder_in_words(Object /*self*/, Object arguments) {
  Object fields = nullptr;
  if (api.PyArg_ParseTuple(arguments, "O!", api.PyDict_Type, &fields) == 0) return nullptr;
  Finding leak;
  guarded([&] {
    const std::optional holder = read_holder(fields);
    if (holder->form == Holder::Form::kCompileCache) leak.leak_class = LeakClass::kCache;
    leak.holder = printable(word_holder(*holder, leak));
    prescribe(leak, leak_cures(), {leak, holder});
    leak.advice = printable(leak.advice);
  });
  return api.Py_BuildValue("(ss)", leak.holder.c_str(), leak.advice.c_str());
}

Object bytes_in_words(Object /*self*/, Object arguments) {
  double bytes = 0;
  if (api.PyArg_ParseTuple(arguments, "d", &bytes) == 0) return nullptr;
  std::string text;
  guarded([&] { text = format_bytes(bytes); });
  return api.Py_BuildValue("s", text.c_str());
}

Object key_is_known(Object /*self*/, Object arguments) {
  constexpr size_t kMostDigits = 3;
  const char* key = nullptr;
  if (api.PyArg_ParseTuple(arguments, "s", &key) == 0) return nullptr;
  bool is_known = false;
  guarded([&] { is_known = is_known_text(key, kMostDigits); });
  return api.Py_BuildValue("i", int{is_known});
}

Object first_referents(Object /*self*/, Object arguments) {
  constexpr size_t kMost = 256;
  Object object = nullptr;
  if (api.PyArg_ParseTuple(arguments, "O", &object) == 0) return nullptr;
  return list_read([&] {
    std::vector<Object> referents;
    list_referents(object, referents);
    referents.resize(std::min(referents.size(), kMost));
    return referents;
  });
}

Object inline_names(Object /*self*/, Object arguments) {
  Object type = nullptr;
  if (api.PyArg_ParseTuple(arguments, "O!", api.PyType_Type, &type) == 0) return nullptr;
  return list_read([&] { return inline_attribute_names(type); });
}

Object generator_variables(Object /*self*/, Object arguments) {
  constexpr size_t kMost = 1024;
  Object object = nullptr;
  if (api.PyArg_ParseTuple(arguments, "O", &object) == 0) return nullptr;
  return list_read([&] {
    std::vector<Object> scratch, pairs;
    const Variables variables =
        is_generator(object) ? Variables::of_generator(object, scratch) : Variables(nullptr);
    for (size_t slot = 0; variables && slot < std::min(variables.size(), kMost); ++slot)
      pairs.insert(pairs.end(), {variables.name(slot), variables[slot]});
    return pairs;
  });
}

Object begin_walk(Object /*self*/, Object arguments) {
  ptrdiff_t bytes = 0;
  int counts_host = 0, whole = 0;
  Object standard_library = nullptr, own_package = nullptr;
  unsigned long long owner = 0;
  if (api.PyArg_ParseTuple(arguments, "nppUUK", &bytes, &counts_host, &whole, &standard_library, &own_package,
                           &owner) == 0)
    return nullptr;
  HeapWalk* walk = nullptr;
  guarded([&] {
    // Weighing an object writes to its reference count, which in a forked worker copies a page.
    const bool copies_pages = own_board() != nullptr && own_board()->notice()->is_forked_worker;
    const size_t most_unweighed = copies_pages ? std::min<size_t>(bytes / 4096, 2048) : bytes / 700;
    walk = new HeapWalk({static_cast<size_t>(copies_pages ? bytes / 2 : bytes), most_unweighed,
                         counts_host != 0, whole != 0, text_of(standard_library), text_of(own_package),
                         static_cast<uintptr_t>(owner)});
  });
  return walk == nullptr ? none() : api.PyCapsule_New(walk, kWalkName, [](Object capsule) {
    guarded([&] { delete walk_in(capsule); });
  });
}

Object advance_walk(Object /*self*/, Object arguments) {
  HeapWalk* walk = nullptr;
  double now = 0, seconds = 0;
  Object hooks = nullptr;
  if (api.PyArg_ParseTuple(arguments, "O&dOd", to_walk, &walk, &now, &hooks, &seconds) == 0) return nullptr;
  hooks = usable_hooks(hooks);
  bool goes_on = false;
  guarded([&] {
    with_threads_stopped([&] {
      walk->resume(now, hooks);
      goes_on = walk->advance(seconds);
    });
  });
  return api.Py_BuildValue("i", goes_on ? 1 : 0);
}

Object unweighed_nodes(Object /*self*/, Object arguments) {
  HeapWalk* walk = nullptr;
  if (api.PyArg_ParseTuple(arguments, "O&", to_walk, &walk) == 0) return nullptr;
  return list_of(walk->unweighed(), [](HeapWalk::Index at) { return api.Py_BuildValue("I", at); });
}

// Each owns its references from the moment that it is found, so a fault midway loses none and frees none.
struct FoundNode {
  Owned object, key, scope;
  std::optional<size_t> index;
  bool in_library;
};

std::vector<FoundNode> find_all(HeapWalk& walk, Object hooks, std::span<const HeapWalk::Index> nodes) {
  std::vector<FoundNode> found;
  guarded([&] {
    found.reserve(nodes.size());
    with_threads_stopped([&, usable = usable_hooks(hooks)] {
      walk.resume(0, usable);
      for (const HeapWalk::Index node : nodes) {
        const HeapWalk::Found one = walk.find(node);
        found.push_back({Owned(keep(one.object)), Owned(keep(one.key)), Owned(keep(one.scope)), one.index,
                         one.in_library});
      }
    });
  });
  return found;
}

Object find_nodes(Object /*self*/, Object arguments) {
  HeapWalk* walk = nullptr;
  Object hooks = nullptr, list = nullptr;
  if (api.PyArg_ParseTuple(arguments, "O&OO!", to_walk, &walk, &hooks, api.PyList_Type, &list) == 0)
    return nullptr;
  std::vector<HeapWalk::Index> nodes;
  guarded([&] {
    for (ptrdiff_t at = 0; at < api.PyList_Size(list); ++at)
      nodes.push_back(api.PyLong_AsLong(api.PyList_GetItem(list, at)));
  });
  return list_of(find_all(*walk, hooks, nodes), [](const FoundNode& one) {
    const char* place = one.key ? "key" : one.index ? "index" : "";
    Object key = one.index ? api.Py_BuildValue("n", static_cast<ptrdiff_t>(*one.index))
                 : one.key ? glance_at(one.key.get(), true)
                           : none();
    return api.Py_BuildValue("(NsNNi)", one.object ? glance_at(one.object.get()) : none(), place, key,
                             or_none(keep(one.scope.get())), int{one.in_library});
  });
}

Object object_of_node(Object /*self*/, Object arguments) {
  HeapWalk* walk = nullptr;
  Object hooks = nullptr;
  HeapWalk::Index node = 0;
  if (api.PyArg_ParseTuple(arguments, "O&OI", to_walk, &walk, &hooks, &node) == 0) return nullptr;
  std::vector<FoundNode> found = find_all(*walk, hooks, {&node, 1});
  return or_none(found.empty() ? nullptr : found[0].object.release());
}

Object charge_node(Object /*self*/, Object arguments) {
  HeapWalk* walk = nullptr;
  HeapWalk::Index at = 0;
  double now = 0, bytes = 0, graph_bytes = 0, view_bytes = 0;
  if (api.PyArg_ParseTuple(arguments, "O&Idddd", to_walk, &walk, &at, &now, &bytes, &graph_bytes,
                           &view_bytes) == 0)
    return nullptr;
  guarded([&] { walk->charge(at, bytes, graph_bytes, view_bytes, now); });
  return none();
}

Object add_up_walk(Object /*self*/, Object arguments) {
  HeapWalk* walk = nullptr;
  double least_bytes = 0;
  if (api.PyArg_ParseTuple(arguments, "O&d", to_walk, &walk, &least_bytes) == 0) return nullptr;
  guarded([&] { walk->add_up(least_bytes); });
  return api.Py_BuildValue("n", static_cast<ptrdiff_t>(walk->size()));
}

Object is_users_class(Object /*self*/, Object arguments) {
  HeapWalk* walk = nullptr;
  Object type = nullptr;
  if (api.PyArg_ParseTuple(arguments, "O&O!", to_walk, &walk, api.PyType_Type, &type) == 0) return nullptr;
  bool is_users = false;
  guarded([&] { with_threads_stopped([&] { is_users = walk->is_users_class(type); }); });
  return api.Py_BuildValue("i", int{is_users});
}

Object heavy_nodes(Object /*self*/, Object arguments) {
  HeapWalk* walk = nullptr;
  HeapWalk::Index parent = HeapWalk::kNoNode;
  if (api.PyArg_ParseTuple(arguments, "O&|I", to_walk, &walk, &parent) == 0) return nullptr;
  std::vector<HeapWalk::Index> children;
  guarded([&] { children = walk->heavy_children(parent); });
  return list_of(children, [&](HeapWalk::Index at) {
    const HeapWalk::Weight weight = walk->weight(at);
    return api.Py_BuildValue("(dIsnddddd)", weight.heft, at,
                             kRoleNames.at(static_cast<size_t>(walk->role(at))),
                             static_cast<ptrdiff_t>(weight.length), weight.bytes, weight.graph_bytes,
                             weight.view_bytes, weight.owners, weight.when);
  });
}

Object sample_items(Object /*self*/, Object arguments) {
  Object container = nullptr;
  if (api.PyArg_ParseTuple(arguments, "O", &container) == 0) return nullptr;
  return list_read([&] { return few_items_of(container); });
}

constexpr std::array<MethodDefinition, 22> kSearchFunctions{{
    {"now", seconds_now},
    {"is_wanted", is_wanted},
    {"warn", warn_of},
    {"leaks", held_leaks},
    {"room", search_room},
    {"report", report_holder},
    {"words_for", holder_in_words},
    {"format_bytes", bytes_in_words},
    {"is_known_text", key_is_known},
    {"is_users_class", is_users_class},
    {"referents", first_referents},
    {"few_items", sample_items},
    {"inline_names", inline_names},
    {"generator_variables", generator_variables},
    {"begin_walk", begin_walk},
    {"advance", advance_walk},
    {"unweighed", unweighed_nodes},
    {"find", find_nodes},
    {"object_of", object_of_node},
    {"charge", charge_node},
    {"add_up", add_up_walk},
    {"heavy", heavy_nodes},
}};

bool add_functions(Object module, std::span<const MethodDefinition> definitions) {
  return std::ranges::all_of(definitions, [&](const MethodDefinition& definition) {
    const Owned function(api.PyCFunction_NewEx(&definition, nullptr, nullptr));
    return function &&
           api.PyDict_SetItemString(api.PyModule_GetDict(module), definition.name, function.get()) == 0;
  });
}

}  // namespace

Object make_native_module() {
  bool is_bound = false;
  guarded([&] { is_bound = bind(); });
  if (!is_bound) return nullptr;
  Owned module(api.PyModule_New("memvigil._holders.native"));
  if (module && add_functions(module.get(), kSearchFunctions) &&
      add_functions(module.get(), unowned_functions()) && add_functions(module.get(), hook_functions()))
    return module.release();
  api.PyErr_Clear();
  return nullptr;
}

void set_search_board(HolderBoard* board) {
  search_board = board;
  search_board_pid = getpid();
}

}  // namespace memvigil::python
