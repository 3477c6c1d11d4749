#include "stack/rust_symbols.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace memvigil {
namespace {

constexpr std::string_view kDecimalDigits = "0123456789";

std::string join_rust_path(const std::string& outer, std::string_view inner) {
  return cat(outer, outer.empty() || inner.empty() ? "" : "::", inner);
}

// Up to its first bracket or blank, which are escaped between dollar signs.
std::string legacy_path(std::string_view text) {
  while (starts_with_any(text, {"_$LT$", "$RF$", "mut$u20$", "dyn$u20$"}))
    text.remove_prefix(text.find('$', text.find('$') + 1) + 1);
  text = text.substr(0, text.find('$'));
  std::string path(text.substr(0, text.find_last_not_of('.') + 1));
  std::ranges::replace(path, '.', ':');
  return path;
}

// "<a::B<T> as c::D>" and "<impl c::D for a::B>" give "a::B", and "<T as c::D>" gives "c::D".
std::string plain_legacy_part(std::string_view part) {
  const auto after_last = [&](std::string_view mark) {
    const size_t at = part.rfind(mark);
    return at == std::string_view::npos ? std::string_view() : part.substr(at + mark.size());
  };
  if (part.starts_with("_$u7b$")) return {};  // a closure
  if (!part.starts_with("_$LT$")) return legacy_path(part);
  const bool is_impl = part.starts_with("_$LT$impl$u20$");
  std::string type = legacy_path(is_impl ? after_last("$u20$for$u20$") : part);
  return contains(type, "::") ? type : legacy_path(after_last(is_impl ? "$LT$impl$u20$" : "$u20$as$u20$"));
}

// These look like C++'s, and end in a hash.
std::string legacy_rust_name(std::string_view symbol) {
  constexpr size_t kHashSize = 17;
  std::string name;
  for (symbol.remove_prefix(3);;) {
    const size_t digits = std::min(symbol.find_first_not_of(kDecimalDigits), symbol.size());
    const auto size = static_cast<size_t>(parse_integer(symbol.substr(0, digits)).value_or(0));
    if (size == 0 || size > symbol.size() - digits) return {};
    const std::string_view part = symbol.substr(digits, size);
    symbol.remove_prefix(digits + size);
    if (symbol.starts_with('E')) {
      const bool is_hash = size == kHashSize && part.starts_with('h') &&
                           part.find_first_not_of("0123456789abcdef", 1) == std::string_view::npos;
      return is_hash ? name : "";
    }
    const std::string plain = plain_legacy_part(part);
    // A type with a path of its own needs not that of the module which implements it.
    name = contains(plain, "::") ? plain : join_rust_path(name, plain);
  }
}

// Follows the grammar of the v0 mangling, and keeps only the names along the path.
class RustV0Reader {
 public:
  explicit RustV0Reader(std::string_view text) : text_(text) {}

  std::string function() {
    take('I');  // the arguments that follow may be cut off
    std::string name = path();
    return failed_ ? "" : name;
  }

 private:
  static constexpr int kMostSteps = 4096;  // references to earlier parts can multiply the work
  static constexpr int kDeepest = 64;

  bool take(char tag) { return at_ < text_.size() && text_[at_] == tag && ++at_ > 0; }
  bool goes_on() { return !failed_ && !take('E'); }
  char next() {
    failed_ = failed_ || at_ >= text_.size();
    return failed_ ? '_' : text_[at_++];
  }

  size_t base62() {
    constexpr std::string_view kDigits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    if (take('_')) return 0;
    size_t value = 0;
    for (char digit = next(); digit != '_'; digit = next())
      value = value * kDigits.size() + kDigits.find(digit);
    return value + 1;
  }
  void skip_number(char tag) {
    if (take(tag)) base62();
  }

  std::string_view identifier() {
    skip_number('s');
    take('u');
    const size_t end = text_.substr(at_).starts_with('0')
                           ? at_ + 1
                           : std::min(text_.find_first_not_of(kDecimalDigits, at_), text_.size());
    const auto size = parse_integer(text_.substr(at_, end - at_));
    failed_ = failed_ || !size;
    at_ = end;
    take('_');
    const std::string_view name = text_.substr(at_, size.value_or(0));
    at_ += name.size();
    return name;
  }

  void argument() {
    if (take('L')) {
      base62();
    } else if (take('K')) {
      constant();
    } else {
      path();
    }
  }

  void constant() {
    if (take('p')) return;
    while (next() != '_') continue;
  }

  // Paths and types share one set of tags.
  std::string path() {
    failed_ = failed_ || ++steps_ > kMostSteps || depth_ == kDeepest;
    ++depth_;
    std::string name = failed_ ? "" : path_with(next());
    --depth_;
    return name;
  }

  std::string path_with(char tag) {
    std::string name;
    switch (tag) {
      case 'C':
        return std::string(identifier());
      case 'N':
        next();
        name = path();
        return join_rust_path(name, identifier());
      case 'M':
      case 'X': {
        skip_number('s');
        const std::string module = path();
        name = path();
        if (tag == 'X') path();
        return name.empty() ? module : name;
      }
      case 'Y':
        name = path();
        path();
        return name;
      case 'I':
        name = path();
        [[fallthrough]];
      case 'T':
        while (goes_on()) argument();
        return name;
      case 'B': {
        const size_t target = std::min(base62(), text_.size());
        const size_t resume = std::exchange(at_, target);
        name = path();
        at_ = resume;
        return name;
      }
      default:
        return type_with(tag);
    }
  }

  std::string type_with(char tag) {
    if (contains("RQPO", {&tag, 1})) {
      skip_number('L');
      return path();
    }
    if (tag == 'S' || tag == 'A') {
      path();
      if (tag == 'A') constant();
    } else if (tag == 'F') {
      skip_number('G');
      take('U');
      if (take('K') && !take('C')) identifier();
      while (goes_on()) path();
      path();
    } else if (tag == 'D') {
      for (skip_number('G'); goes_on();) {
        if (take('p')) identifier();
        path();
      }
      skip_number('L');
    } else if (tag < 'a' || tag > 'z') {
      failed_ = true;
    }
    return {};
  }

  std::string_view text_;
  size_t at_ = 0;
  int steps_ = 0;
  int depth_ = 0;
  bool failed_ = false;
};

}  // namespace

std::string rust_function_name(std::string_view symbol) {
  if (symbol.starts_with("_ZN")) return legacy_rust_name(symbol);
  return symbol.starts_with("_R") ? RustV0Reader(symbol.substr(2)).function() : "";
}

}  // namespace memvigil
