#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/holding.h"
#include "model/site.h"

namespace memvigil {

inline constexpr std::string_view kFunctionCacheNoun = "functools._lru_cache_wrapper";

// The Python object that owns a leak's native blocks, or else the class of many that do. Only compared.
struct PythonOwner {
  uintptr_t address = 0;
  bool is_class = false;
};

// What a search has found for a leak. Its names are masked, and empty text means none.
struct Holder {
  enum class Form : uint8_t {
    kVariable,
    kChain,         // of objects that each refer to the one before
    kNamelessList,  // that no variable refers to
    kCompileCache,  // `path` is the function, if one stands out, and `noun` the compiler
    kNoVariable,    // only in recordings of an earlier release
    kGarbage,       // unreachable cycles that a collection would free
    kNativeGraph,   // of autograd, in a C++ trainer
    kLost,
    kLostCycle,     // of native blocks
    kNativeCycle,   // of Python objects, through memory that the collector cannot see into
    kGlobal,        // `path` is its symbol, and `scope` its binary
    kThreadLocal,   // likewise
    kStack,         // of the main thread
    kBlocks,        // from `container`, whose own holder is not known
    kDirectBuffers  // of a JVM. `capacity` is its limit for them, in bytes, or 0
  };
  static constexpr std::array<std::string_view, 15> kFormNames{
      "variable", "chain",        "nameless_list", "compile_cache", "no_variable",
      "garbage",  "native_graph", "lost",          "lost_cycle",    "native_cycle",
      "global",   "thread_local", "stack",         "blocks",        "direct_buffers"};

  // What most of the bytes are in. Native objects are those from which pointers lead to the leak.
  enum class Kept : uint8_t { kItems, kGraphs, kViews, kNativeObjects };
  static constexpr std::array<std::string_view, 4> kKeptNames{"items", "graphs", "views", "native_objects"};

  Form form = Form::kVariable;
  Kept kept = Kept::kItems;
  Holding holding = Holding::kVariable;

  std::string path;         // "trainer.outputs['eval']"
  std::string scope;        // the function of a local variable
  std::string whole;        // the path of which other parts grow too
  bool in_library = false;  // it is a library's variable, or part of a library's object
  std::string rival;        // another path that grows as fast, and that no other leak accounts for

  std::string noun, item_noun;  // "list", "tensor"
  int64_t length = 0;           // of a container
  int64_t bytes = 0;
  int64_t leak_bytes = 0;  // what the leak had come to by then

  // Both are 0 for a guess from one census, at exit.
  double item_rate = 0, byte_rate = 0;
  bool per_step = false;  // else the rates are per second
  double span = 0;        // over which they were measured, in steps or seconds

  int64_t capacity = 0;       // in items
  std::string capacity_name;  // "maxlen"; none for an optimizer, whose parameters are its bound
  int64_t bytes_to_come = 0;  // until it is full
  std::string resetter;       // the path of the metric whose state it is

  // Of the search for pointers.
  int64_t checked = 0, agreeing = 0;  // blocks
  bool are_objects = false;           // Python objects, or parts of some
  std::optional<Frame> container;     // where the nearest sampled block on the way was allocated

  std::string words;  // in place of most of this, in a recording of an earlier release

  bool is_guess() const { return kept != Kept::kNativeObjects && item_rate == 0 && byte_rate == 0; }

  // Where the leak will end.
  std::optional<int64_t> bound() const {
    return holding == Holding::kBounded ? std::optional(leak_bytes + bytes_to_come) : std::nullopt;
  }
};

}  // namespace memvigil
