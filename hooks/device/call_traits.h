#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <tuple>

#include "device/calls.h"

// The C signature that a struct of calls.h stands for.
namespace memvigil::device {

template <typename Call>
concept LedgerCall = requires {
  &Call::done;
};
template <typename Call>
concept LookupCall = requires {
  typename Call::Lookup;
};
template <typename Call>
concept WrappedCall = requires {
  typename Call::Definition;
};
template <typename Call>
concept AllocatingCall = requires {
  &Call::request;
};

template <typename Call>
concept CountsOnFailure = Call::kCountsOnFailure;

template <typename First, typename... Parameters>
auto without_first(void (*)(First, Parameters...)) -> cuda::Result (*)(Parameters...);

template <typename Call>
constexpr auto signature_of() {
  if constexpr (LedgerCall<Call>) {
    return decltype(without_first(Call::done)){};
  } else if constexpr (LookupCall<Call>) {
    return typename Call::Lookup{};
  } else if constexpr (WrappedCall<Call>) {
    return typename Call::Definition{};
  } else {
    return decltype(&Call::told){};
  }
}

template <typename Call>
using FunctionOf = decltype(signature_of<Call>());

// CUPTI passes a call's arguments as a C struct with one field for each.
constexpr size_t aligned(size_t offset, size_t alignment) {
  return (offset + alignment - 1) / alignment * alignment;
}

template <typename... Parameters>
constexpr size_t packed_size(cuda::Result (*)(Parameters...)) {
  size_t size = 0;
  ((size = aligned(size, alignof(Parameters)) + sizeof(Parameters)), ...);
  return aligned(size, std::max({size_t{1}, alignof(Parameters)...}));
}

template <typename... Parameters>
std::tuple<Parameters...> unpack(cuda::Result (*)(Parameters...), const void* fields) {
  size_t offset = 0;
  const auto next = [&]<typename Field>(Field field) {
    constexpr size_t kSize = sizeof(Field);  // NOLINT(bugprone-sizeof-expression): some fields are pointers
    offset = aligned(offset, alignof(Field)) + kSize;
    std::memcpy(&field, static_cast<const char*>(fields) + offset - kSize, kSize);
    return field;
  };
  return {next(Parameters{})...};
}

}  // namespace memvigil::device
