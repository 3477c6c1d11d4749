#include "holders/python_objects.h"

#include <algorithm>
#include <cstdlib>

#include "base/text.h"

namespace memvigil::python {
namespace {

enum TypeFlag : uint32_t {
  kIsHeapType = 1U << 9,
  kIsInt = 1U << 24,
  kIsList = 1U << 25,
  kIsTuple = 1U << 26,
  kIsBytes = 1U << 27,
  kIsStr = 1U << 28,
  kIsDict = 1U << 29,
  kIsException = 1U << 30,
  kIsType = 1U << 31,
};

bool has_flag(Object type, uint32_t flags) {
  return (member<uint64_t>(type, offset::kTypeFlags) & flags) != 0;
}

struct NamedRole {
  std::string_view package, name;
  Role role;
};

constexpr std::array<NamedRole, 27> kNamedRoles{{
    {"builtins", "float", Role::kLeaf},
    {"builtins", "NoneType", Role::kLeaf},
    {"builtins", "bytearray", Role::kLeaf},
    {"builtins", "complex", Role::kLeaf},
    {"builtins", "range", Role::kLeaf},
    {"numpy", "generic", Role::kLeaf},
    {"builtins", "module", Role::kIgnored},
    {"builtins", "code", Role::kIgnored},
    {"builtins", "property", Role::kIgnored},
    {"builtins", "getset_descriptor", Role::kIgnored},
    {"builtins", "member_descriptor", Role::kIgnored},
    {"builtins", "method_descriptor", Role::kIgnored},
    {"builtins", "wrapper_descriptor", Role::kIgnored},
    {"builtins", "instancemethod", Role::kIgnored},
    {"builtins", "weakref", Role::kIgnored},
    {"weakref", "ReferenceType", Role::kIgnored},
    {"types", "GenericAlias", Role::kIgnored},
    {"types", "UnionType", Role::kIgnored},
    {"typing", "_Final", Role::kIgnored},
    {"inspect", "Signature", Role::kIgnored},
    {"collections", "deque", Role::kDeque},
    {"mmap", "mmap", Role::kMmap},
    {"torch", "Tensor", Role::kTensor},
    {"numpy", "ndarray", Role::kNumpy},
    {"jaxlib", "ArrayImpl", Role::kJax},
    {"jaxlib", "PjitFunction", Role::kJitted},
    {"jaxlib", "PmapFunction", Role::kJitted},
}};

std::string_view short_name(Object type) {
  const std::string_view name = member<const char*>(type, offset::kTypeName);
  return name.substr(name.rfind('.') + 1);
}

std::string package_of(Object type) {
  const std::string module = module_of(type);
  return module.substr(0, module.find('.'));
}

// A type that its extension has not readied has no MRO.
std::vector<Object> bases_of(Object type) {
  constexpr size_t kMostBases = 64;
  Object mro = member(type, offset::kTypeMro);
  if (mro == nullptr) return {type};
  const Slots slots(mro, Role::kTuple);
  std::vector<Object> bases;
  for (size_t at = 0; at < std::min(slots.size(), kMostBases); ++at) {
    if (slots[at] != api.PyBaseObject_Type) bases.push_back(slots[at]);
  }
  return bases;
}

// The entries of a PyDictKeysObject.
struct KeyTable {
  const char* first_key;  // each key's value follows it
  size_t entry_bytes;
  size_t entries;
  size_t bytes;
};

KeyTable key_table(const char* keys) {
  if (api.layout->minor >= 11) {
    const size_t start =
        offset::kKeysIndex + (size_t{1} << field<uint8_t>(keys, offset::kKeysLog2IndexBytes));
    const size_t entry =
        field<uint8_t>(keys, offset::kKeysKind) == 0 ? 24 : 16;  // with a hash in front, or without
    const size_t capacity = (size_t{2} << field<uint8_t>(keys, offset::kKeysLog2Size)) / 3;
    return {keys + start + entry - 16, entry, field<size_t>(keys, offset::kKeysEntries),
            start + capacity * entry};
  }
  const auto size = field<size_t>(keys, offset::kKeysSizeBefore311);
  const size_t start = offset::kKeysIndexBefore311 + size * (size <= 0xff         ? 1
                                                             : size <= 0xffff     ? 2
                                                             : size <= 0xffffffff ? 4
                                                                                  : 8);
  return {keys + start + 8, 24, field<size_t>(keys, offset::kKeysEntriesBefore311),
          start + 2 * size / 3 * 24};
}

bool shares_keys(Object dict) { return member(dict, offset::kDictValues) != nullptr; }

size_t leaf_bytes(Object leaf, Object type, size_t fixed) {
  const auto count = member<ptrdiff_t>(leaf, offset::kSize);
  if (has_flag(type, kIsInt)) return fixed + 4 * (api.layout->minor >= 12 ? count >> 3 : std::abs(count));
  if (has_flag(type, kIsStr)) {
    const uint32_t width = member<uint32_t>(leaf, offset::kStrState) >> api.layout->str_flags_shift & 7;
    return api.layout->ascii_text + (count + 1) * width;
  }
  return fixed +
         (has_flag(type, kIsBytes) || api.PyType_IsSubtype(type, api.PyByteArray_Type) != 0 ? count : 0);
}

}  // namespace

bool is_str(Object object) { return object != nullptr && has_flag(type_of(object), kIsStr); }
bool is_dict(Object object) { return object != nullptr && has_flag(type_of(object), kIsDict); }

bool is_generator(Object object) {
  Object type = type_of(object);
  return type == api.PyGen_Type || type == api.PyCoro_Type || type == api.PyAsyncGen_Type;
}

Role container_role(Object type) {
  if (has_flag(type, kIsList)) return Role::kList;
  if (has_flag(type, kIsTuple)) return Role::kTuple;
  if (has_flag(type, kIsDict)) return Role::kDict;
  const bool is_set = api.PyType_IsSubtype(type, api.PySet_Type) != 0 ||
                      api.PyType_IsSubtype(type, api.PyFrozenSet_Type) != 0;
  return is_set ? Role::kSet : Role::kObject;
}

Role role_of(Object type) {
  if (has_flag(type, kIsInt | kIsBytes | kIsStr)) return Role::kLeaf;
  if (has_flag(type, kIsType)) return Role::kClass;
  if (has_flag(type, kIsException)) return Role::kException;
  if (const Role role = container_role(type); role != Role::kObject) return role;
  if (type == api.PyFunction_Type) return Role::kFunction;
  if (module_of(type).starts_with("memvigil._holders.")) return Role::kIgnored;  // the search's own tables
  for (Object base : bases_of(type)) {
    if (base == api.PyCFunction_Type) return Role::kBuiltinFunction;
    const std::string_view name = short_name(base);
    for (const NamedRole& named : kNamedRoles) {
      if (named.name == name && named.package == package_of(base)) return named.role;
    }
  }
  return Role::kObject;
}

ClassTraits traits_of(Object type) {
  ClassTraits traits{role_of(type)};
  if (traits.role != Role::kObject) return traits;
  traits.sizes_itself = std::ranges::any_of(bases_of(type), [](Object base) {
    Object method = value_in(member(base, offset::kTypeDict), api.dunder_sizeof);
    return method != nullptr && type_of(method) == api.PyMethodDescr_Type;
  });
  return traits;
}

std::string module_of(Object type) {
  if (has_flag(type, kIsHeapType))
    return text_of(value_in(member(type, offset::kTypeDict), api.dunder_module));
  const std::string_view name = member<const char*>(type, offset::kTypeName);
  return std::string(contains(name, ".") ? name.substr(0, name.rfind('.')) : "builtins");
}

std::string text_of(Object object) {
  constexpr size_t kLongestText = 512;
  if (!is_str(object)) return {};
  std::string text(std::min(member<size_t>(object, offset::kSize), kLongestText), '?');
  for (size_t at = 0; at < text.size(); ++at) {
    if (const uint32_t code = api.PyUnicode_ReadChar(object, static_cast<ptrdiff_t>(at)); code < 0x80)
      text[at] = static_cast<char>(code);
  }
  return text;
}

size_t length_of(Object container, Role role) {
  return member<size_t>(container, role == Role::kSet ? offset::kSetUsed : offset::kSize);
}

size_t size_of(Object object, Role role) {
  Object type = type_of(object);
  const auto fixed = member<size_t>(type, offset::kTypeBasicSize);
  if (role == Role::kLeaf) return fixed > api.head ? leaf_bytes(object, type, fixed) : fixed;
  size_t table = 0;
  if (role == Role::kList)
    table = 8 * std::max<ptrdiff_t>(member<ptrdiff_t>(object, offset::kListCapacity), 0);
  if (role == Role::kTuple || role == Role::kDeque) table = 8 * length_of(object, role);
  if (role == Role::kSet) table = 16 * member<size_t>(object, offset::kSetMask);
  if (role == Role::kDict)
    table = shares_keys(object) ? 8 * length_of(object, role)
                                : key_table(member<const char*>(object, offset::kDictKeys)).bytes;
  return offset::kLinksBytes + fixed + table;
}

Slots::Slots(Object container, Role role) : container_(container), role_(role) {
  if (role == Role::kList || role == Role::kTuple) {
    size_ = length_of(container, role);
    table_ = role == Role::kList ? member<const char*>(container, offset::kListItems)
                                 : static_cast<const char*>(container) +
                                       member<size_t>(api.PyTuple_Type, offset::kTypeBasicSize);
  } else if (role == Role::kSet) {
    size_ = member<size_t>(container, offset::kSetMask) + 1;
    table_ = member<const char*>(container, offset::kSetTable);
    entry_bytes_ = 16;
  } else if (role == Role::kDict && shares_keys(container)) {
    size_ = 2 * length_of(container, role);
  } else if (role == Role::kDict) {
    const KeyTable keys = key_table(member<const char*>(container, offset::kDictKeys));
    size_ = 2 * keys.entries;
    table_ = keys.first_key;
    entry_bytes_ = keys.entry_bytes;
  }
}

Object Slots::operator[](size_t slot) const {
  if (slot >= size_) return nullptr;
  if (role_ != Role::kDict) {
    const char* entry = table_ + slot * entry_bytes_;
    return role_ == Role::kSet && field<ptrdiff_t>(entry, 8) == -1 ? nullptr : field(entry, 0);  // deleted
  }
  std::array<Object, 2> pair{};
  if (table_ != nullptr) {
    pair = field<decltype(pair)>(table_ + slot / 2 * entry_bytes_, 0);
  } else if (auto at = static_cast<ptrdiff_t>(slot / 2);
             api.PyDict_Next(container_, &at, &pair[0], &pair[1]) == 0) {
    return nullptr;
  }
  return pair[1] == nullptr ? nullptr : pair[slot % 2];
}

Object value_in(Object dict, Object name) {
  constexpr size_t kSearchedSlots = 2048;
  if (!is_dict(dict)) return nullptr;
  const Slots slots(dict, Role::kDict);
  for (size_t slot = 0; slot < std::min(slots.size(), kSearchedSlots); slot += 2) {
    if (slots[slot] == name) return slots[slot + 1];
  }
  return nullptr;
}

void list_referents(Object object, std::vector<Object>& referents) {
  constexpr size_t kMostReferents = 1 << 16;
  using Visit = int (*)(Object, void*);
  referents.clear();
  referents.reserve(kMostReferents);  // nothing may throw through the interpreter
  const auto traverse = member<int (*)(Object, Visit, void*)>(type_of(object), offset::kTypeTraverse);
  // One that is not tracked may be half built.
  if (traverse == nullptr || api.PyObject_IS_GC(object) == 0 || api.PyObject_GC_IsTracked(object) == 0)
    return;
  const Visit add = [](Object referent, void* list) {
    auto& found = *static_cast<std::vector<Object>*>(list);
    if (found.size() == kMostReferents) return 1;
    if (referent != nullptr) found.push_back(referent);
    return 0;
  };
  traverse(object, add, &referents);
}

std::vector<Object> few_items_of(Object container) {
  constexpr size_t kWanted = 8, kMostEmpty = 64;
  std::vector<Object> items;
  const Role role = container_role(type_of(container));
  if (role == Role::kObject) {  // a deque, whose class and attributes come before its items
    std::vector<Object> referents;
    list_referents(container, referents);
    const size_t length = role_of(type_of(container)) == Role::kDeque ? length_of(container, role) : 0;
    const size_t first = referents.size() >= length ? referents.size() - length : referents.size() / 2;
    for (size_t at = first; at < referents.size(); at += referents.size() / kWanted | 1)
      items.push_back(referents[at]);
    return items;
  }
  const Slots slots(container, role);
  const size_t width = role == Role::kDict ? 2 : 1;
  for (size_t start = width - 1; start < slots.size();
       start += (slots.size() / width / kWanted | 1) * width) {
    size_t slot = start;
    while (slots[slot] == nullptr && slot < start + kMostEmpty) slot += width;
    if (slots[slot] != nullptr) items.push_back(slots[slot]);
  }
  return items;
}

std::vector<Object> inline_attribute_names(Object type) {
  if (api.layout->type_cached_keys == 0 || !has_flag(type, kIsHeapType)) return {};
  const auto* keys = member<const char*>(type, api.layout->type_cached_keys);
  if (keys == nullptr) return {};
  const KeyTable table = key_table(keys);
  std::vector<Object> names;
  for (size_t at = 0; at < table.entries; ++at) {
    if (Object name = field(table.first_key + at * table.entry_bytes, 0)) names.push_back(name);
  }
  return names;
}

}  // namespace memvigil::python
