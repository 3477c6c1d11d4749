#include "stack/demangle.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/text.h"
#include "stack/rust_symbols.h"

namespace memvigil {
namespace {

// Keeps what lies outside all brackets, up to the parameters.
std::string without_arguments(std::string_view name) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::string out;
  int depth = 0;
  for (size_t at = 0; at < name.size(); ++at) {
    const char letter = name[at];
    if (name.substr(at).starts_with(kAnonymous)) {
      at += kAnonymous.size() - 1;
    } else if (depth == 0 && out.ends_with("operator")) {
      return cat(out, name.substr(at, name.find('(', at + 1) - at));
    } else if (contains("<({[", {&letter, 1})) {
      if (depth++ == 0 && letter == '{') out += "lambda";
    } else if (contains(">)}]", {&letter, 1})) {
      depth = std::max(depth - 1, 0);
      if (depth == 0 && name.substr(at + 1).starts_with(" const")) at += 6;
    } else if (depth == 0 && letter == ' ') {
      if (name.substr(at + 1).starts_with('[') || name.substr(at + 1).starts_with('&')) break;
      out.clear();  // that was the return type
    } else if (depth == 0) {
      out += letter;
    }
  }
  return out;
}

size_t leading_digits(std::string_view text) {
  return std::min(text.find_first_not_of("0123456789"), text.size());
}

// In "__pyx_pw_5spacy_5vocab_5Vocab_14add" each scope has its length before it, and the function a counter.
std::string without_cython_prefix(const std::string& symbol) {
  if (!symbol.starts_with("__pyx_")) return symbol;
  std::string_view rest = std::string_view(symbol).substr(symbol.rfind("__pyx_") + 6);  // fused ones have two
  if (!starts_with_any(rest, {"f_", "pf_", "pw_", "gb_", "tp_new_", "getprop_", "setprop_"})) return symbol;
  const bool has_counter = rest.starts_with("pw_");
  rest.remove_prefix(std::min(rest.find_first_of("123456789"), rest.size()));
  std::string scopes;
  for (size_t digits = leading_digits(rest); digits > 0; digits = leading_digits(rest)) {
    const size_t end = digits + static_cast<size_t>(parse_integer(rest.substr(0, digits)).value_or(0));
    if (end >= rest.size() || rest[end] != '_') break;
    const std::string_view after = rest.substr(end + 1);
    if (after.find_first_not_of('_') == std::string_view::npos || (has_counter && leading_digits(after) == 0))
      break;
    scopes += cat(rest.substr(digits, end - digits), '.');
    rest = after;
  }
  return scopes.empty() ? symbol : cat(scopes, rest.substr(leading_digits(rest)));
}

}  // namespace

std::string short_function_name(const std::string& symbol) {
  if (std::string name = rust_function_name(symbol); !name.empty()) return name;
  // Versions follow an at sign, and the compiler's clones a dot.
  const std::string plain =
      symbol.substr(0, symbol.find_first_of(symbol.starts_with("_GLOBAL_") ? "@" : "@."));
  if (!plain.starts_with("_Z")) return without_cython_prefix(plain);
  const std::unique_ptr<char, decltype(&std::free)> name(
      abi::__cxa_demangle(plain.c_str(), nullptr, nullptr, nullptr), std::free);
  return name ? without_cython_prefix(without_arguments(name.get())) : plain;
}

}  // namespace memvigil
