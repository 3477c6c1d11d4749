#include "device/hooked.h"

#include <array>
#include <atomic>
#include <cstring>
#include <string_view>
#include <utility>

#include "base/reentry.h"
#include "device/cpu_tensors.h"
#include "device/cupti.h"
#include "device/loader.h"
#include "device/optimizers.h"
#include "device/watched_call.h"

namespace memvigil::device {
namespace {

#define MEMVIGIL_NAME(symbol, ...) #symbol,
constexpr std::array kSymbolNames{MEMVIGIL_DEVICE_SYMBOLS(MEMVIGIL_NAME)};

struct Lookup {
  Symbol symbol;
  std::string_view name;
  int first_version;
};

#define MEMVIGIL_LOOKUP(symbol, Call, arity, name, version, id) Lookup{Symbol::symbol, #name, version},
constexpr std::array kLookups{MEMVIGIL_DRIVER_SYMBOLS(MEMVIGIL_LOOKUP)};

// Where each hook forwards to. A symbol's first hook is the exported one.
constexpr size_t kHooksPerSymbol = 4;
constinit std::array<std::array<std::atomic<void*>, kHooksPerSymbol>, kSymbolNames.size()> targets{};

std::atomic<void*>& target_of(Symbol symbol, size_t hook) {
  return targets[static_cast<size_t>(symbol)][hook];
}

bool claim(std::atomic<void*>& target, void* definition) {
  void* holder = nullptr;
  return target.compare_exchange_strong(holder, definition) || holder == definition;
}

[[gnu::noinline]] void* find_export_target(Symbol symbol) {
  const ReentryGuard guard;
  if (void* found = find_anywhere(name_of(symbol))) claim(target_of(symbol, 0), found);
  return target_of(symbol, 0);
}

// The driver maps pinned memory itself, which the host's hooks would count a second time.
template <typename Call>
constexpr bool kMapsHostMemory =
    std::is_same_v<Call, AllocPinned<>> || std::is_same_v<Call, AllocPinned<unsigned>>;

template <typename Call, typename... Arguments>
cuda::Result call_definition(Layer layer, FunctionOf<Call> definition, Arguments... arguments) {
  const bool hide = kMapsHostMemory<Call> && layer == Layer::kDriver;
  const bool was_inside = std::exchange(inside_memvigil, inside_memvigil || hide);
  // A free waits for the device, and so may the others.
  const cuda::Result result = Blocking<Arguments...>::wrap(definition, arguments...);
  inside_memvigil = was_inside;
  return result;
}

// Both ABIs of cuGetProcAddress.
template <typename... Status>
cuda::Result look_up_in_driver(cuda::Result (*definition)(const char*, void**, int, uint64_t, Status...),
                               const char* name, void** function, int version, uint64_t flags,
                               Status... status) {
  const cuda::Result result = definition(name, function, version, flags, status...);
  if (result != cuda::kSuccess || name == nullptr || function == nullptr || *function == nullptr)
    return result;
  const std::optional<Symbol> symbol = symbol_looked_up(name, version, flags);
  if (!symbol) return result;
  if (version > cuda::kNewestCheckedVersion) {
    // A later release may have given the name a new signature, and so a new function.
    void* checked = nullptr;
    definition(name, &checked, cuda::kNewestCheckedVersion, flags, Status{}...);
    if (checked != *function) return result;
  }
  const ReentryGuard guard;
  *function = hook_for(*symbol, *function);
  return result;
}

template <typename Call, typename Result, typename... Arguments>
[[gnu::noinline]] Result forward(Layer layer, Result (*definition)(Arguments...), Arguments... arguments) {
  if constexpr (LookupCall<Call>) {
    return look_up_in_driver(definition, arguments...);
  } else if constexpr (WrappedCall<Call>) {
    return Call::wrap(definition, arguments...);
  } else if constexpr (LedgerCall<Call>) {
    if (layer == Layer::kDriver) start_cupti_if_asked();
    begin_call<Call>(layer, arguments...);
    const Result result = call_definition<Call>(layer, definition, arguments...);
    end_call<Call>(layer, result, arguments...);
    return result;
  } else if constexpr (std::is_same_v<Call, ReportTensor>) {
    Call::told(arguments...);
    definition(arguments...);
  } else {
    watch_devices([&] { Call::told(arguments...); });
    definition(arguments...);
  }
}

template <Symbol kSymbol, typename Call, typename Function = FunctionOf<Call>>
struct Hooks;

template <Symbol kSymbol, typename Call, typename Returned, typename... Parameters>
struct Hooks<kSymbol, Call, Returned (*)(Parameters...)> {
  using Result = Returned;
  template <size_t kIndex>
  using Parameter = std::tuple_element_t<kIndex, std::tuple<Parameters...>>;

  template <size_t kHook>
  static Result hook(Parameters... arguments) {
    void* target = target_of(kSymbol, kHook).load(std::memory_order_acquire);
    if (kHook == 0 && target == nullptr) target = find_export_target(kSymbol);
    if (target == nullptr) {
      if constexpr (std::is_same_v<Result, cuda::Result>) return cuda::kNotInitialized;
      return Result();
    }
    return forward<Call>(layer_of(kSymbol), reinterpret_cast<FunctionOf<Call>>(target), arguments...);
  }

  static void* address(size_t index) {
    static constexpr std::array<FunctionOf<Call>, kHooksPerSymbol> kAll{hook<0>, hook<1>, hook<2>, hook<3>};
    return reinterpret_cast<void*>(kAll[index]);
  }
};

#define MEMVIGIL_HOOK_ADDRESS(symbol, Call, ...) &Hooks<Symbol::symbol, Call>::address,
constexpr std::array kHookAddresses{MEMVIGIL_DEVICE_SYMBOLS(MEMVIGIL_HOOK_ADDRESS)};

}  // namespace

const char* name_of(Symbol symbol) { return kSymbolNames[static_cast<size_t>(symbol)]; }

std::optional<Symbol> symbol_named(const char* name) {
  // Every name that the process looks up or imports comes through here.
  if (name == nullptr ||
      !(begins_with(name, "cu") || begins_with(name, "_ZN3c1027") || begins_with(name, "_ZN3c109a") ||
        begins_with(name, "_ZN3c108f") || begins_with(name, "_ZN5torch5optim")))
    return std::nullopt;
  for (size_t index = 0; index < kSymbolNames.size(); ++index) {
    if (std::strcmp(name, kSymbolNames[index]) == 0) return static_cast<Symbol>(index);
  }
  return std::nullopt;
}

std::optional<Symbol> symbol_looked_up(const char* name, int version, uint64_t flags) {
  if (version >= cuda::kFirstUnknownVersion || flags > cuda::kPerThreadLookup) return std::nullopt;
  std::optional<Symbol> match;
  for (const Lookup& lookup : kLookups) {
    if (lookup.name != name || version < lookup.first_version) continue;
    const bool is_per_thread = std::string_view(name_of(lookup.symbol)).find("_pt") != std::string_view::npos;
    if (flags == cuda::kPerThreadLookup || !is_per_thread) match = lookup.symbol;
  }
  return match;
}

void* hook_for(Symbol symbol, void* definition) {
  if (is_own(definition) || settings().device_source == DeviceSource::kOff) return definition;
  // The exported hook is kept for the definition that linked callers expect.
  for (size_t hook = target_of(symbol, 0) == definition ? 0 : 1; hook < kHooksPerSymbol; ++hook) {
    if (claim(target_of(symbol, hook), definition)) return kHookAddresses[static_cast<size_t>(symbol)](hook);
  }
  return definition;
}

bool export_forwards_to(Symbol symbol, void* definition) { return claim(target_of(symbol, 0), definition); }

// clang-format off
#define MEMVIGIL_PARAMETERS_0(H)
#define MEMVIGIL_PARAMETERS_1(H) H::Parameter<0> a
#define MEMVIGIL_PARAMETERS_2(H) MEMVIGIL_PARAMETERS_1(H), H::Parameter<1> b
#define MEMVIGIL_PARAMETERS_3(H) MEMVIGIL_PARAMETERS_2(H), H::Parameter<2> c
#define MEMVIGIL_PARAMETERS_4(H) MEMVIGIL_PARAMETERS_3(H), H::Parameter<3> d
#define MEMVIGIL_PARAMETERS_5(H) MEMVIGIL_PARAMETERS_4(H), H::Parameter<4> e
#define MEMVIGIL_PARAMETERS_11(H) MEMVIGIL_PARAMETERS_5(H), H::Parameter<5> f, H::Parameter<6> g, \
  H::Parameter<7> h, H::Parameter<8> i, H::Parameter<9> j, H::Parameter<10> k
#define MEMVIGIL_ARGUMENTS_0
#define MEMVIGIL_ARGUMENTS_1 a
#define MEMVIGIL_ARGUMENTS_2 a, b
#define MEMVIGIL_ARGUMENTS_3 a, b, c
#define MEMVIGIL_ARGUMENTS_4 a, b, c, d
#define MEMVIGIL_ARGUMENTS_5 a, b, c, d, e
#define MEMVIGIL_ARGUMENTS_11 a, b, c, d, e, f, g, h, i, j, k
#define MEMVIGIL_EXPORT(symbol, Call, arity, ...)                                         \
  using symbol##Hooks = Hooks<Symbol::symbol, Call>;                                      \
  extern "C" __attribute__((visibility("default"))) symbol##Hooks::Result symbol(         \
      MEMVIGIL_PARAMETERS_##arity(symbol##Hooks)) {                                       \
    return symbol##Hooks::hook<0>(MEMVIGIL_ARGUMENTS_##arity);                            \
  }
// clang-format on

// These are C++ functions under their mangled names.
MEMVIGIL_DEVICE_SYMBOLS(MEMVIGIL_EXPORT)  // NOLINT(clang-diagnostic-return-type-c-linkage)

}  // namespace memvigil::device
