#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "python/api.h"

// Reads live objects with other threads stopped. Nothing here runs Python code, allocates a Python object or
// changes a reference count, and every call takes a bounded time whatever the object's size.
namespace memvigil::python {

enum class Role : uint8_t {
  kLeaf,     // refers to nothing
  kIgnored,  // a definition, which holds no data
  kList,
  kTuple,
  kDict,
  kSet,
  kDeque,
  kClass,
  kFunction,
  kBuiltinFunction,
  kTensor,
  kNumpy,
  kJax,
  kJitted,
  kMmap,
  kException,
  kObject,
  // Where variables are. No class has these.
  kNamespace,
  kFrame,
  kGeneratorFrame,
};
inline constexpr std::array<const char*, 17> kRoleNames{
    "leaf",    "ignored", "list",  "tuple", "dict",   "set",  "deque",     "class", "function",
    "builtin", "tensor",  "numpy", "jax",   "jitted", "mmap", "exception", "object"};

constexpr bool is_container(Role role) { return role >= Role::kList && role <= Role::kDeque; }

struct ClassTraits {
  Role role = Role::kObject;
  bool sizes_itself = false;  // it has a __sizeof__ in C
};

bool is_str(Object object);
bool is_dict(Object object);
bool is_generator(Object object);  // or coroutine
Role role_of(Object type);
ClassTraits traits_of(Object type);
// The container that a class derives from, by its layout alone; otherwise kObject.
Role container_role(Object type);
std::string module_of(Object type);

// The first characters of a str, with '?' for those beyond ASCII. Empty for any other object.
std::string text_of(Object object);
size_t length_of(Object container, Role role);
// Without what it refers to.
size_t size_of(Object object, Role role);

// A container's items by slot, of which some may be empty. A dict has a key in each even slot and its value
// in the next.
class Slots {
 public:
  Slots(Object container, Role role);

  size_t size() const { return size_; }
  Object operator[](size_t slot) const;

 private:
  Object container_;
  Role role_;
  const char* table_ = nullptr;  // null for a dict that shares its keys
  size_t entry_bytes_ = 8;
  size_t size_ = 0;
};

// The value for an interned name among a dict's first entries, or null.
Object value_in(Object dict, Object name);

// The first of the objects that the collector would visit.
void list_referents(Object object, std::vector<Object>& referents);

// About eight items from all over a container; of a dict, its values.
std::vector<Object> few_items_of(Object container);

// Names of the attributes that a class's instances keep without a __dict__, from 3.11 on.
std::vector<Object> inline_attribute_names(Object type);

}  // namespace memvigil::python
