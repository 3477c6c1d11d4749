#include "base/masking.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace memvigil {
namespace {

constexpr size_t kLongestCommand = 4096;
constexpr std::string_view kMask = "***";
constexpr std::string_view kBlanks = " \t\r\n";

constexpr bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }
constexpr bool is_upper(char letter) { return letter >= 'A' && letter <= 'Z'; }
constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
constexpr bool is_among(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}
constexpr bool is_of_name(char letter) {
  return is_lower(letter) || is_upper(letter) || is_digit(letter) || is_among(letter, "_-.");
}

std::string_view take_prefix(std::string_view& text, size_t size) {
  const std::string_view prefix = text.substr(0, size);
  text.remove_prefix(prefix.size());
  return prefix;
}

// A name that ends in a telling word is a credential's. With the word elsewhere or in the plural, as in
// --key-dim and --max-tokens, it may as well be a count's.
enum class Secrecy : uint8_t { kPublic, kUnlessNumber, kSecret };

Secrecy secrecy_of(std::string_view name) {
  std::string spaced;
  for (size_t at = 0; at < name.size(); ++at) {
    if (at > 0 && is_upper(name[at]) && is_lower(name[at - 1])) spaced += ' ';
    spaced += name[at];
  }
  const auto is_telling = [](std::string_view word) {
    const auto endings = {"key", "token", "secret", "password", "passwd", "passphrase", "credential"};
    return std::ranges::any_of(endings, [&](const char* ending) { return word.ends_with(ending); }) ||
           word == "pass" || word == "pwd" || word == "auth" || word == "authorization";
  };
  Secrecy secrecy = Secrecy::kPublic;
  spaced = lowercase(spaced);
  for (const std::string_view word : split(spaced, " _-.0123456789")) {
    if (is_telling(word)) {
      secrecy = Secrecy::kSecret;
    } else if (secrecy != Secrecy::kPublic ||
               (word.ends_with('s') && is_telling(word.substr(0, word.size() - 1)))) {
      secrecy = Secrecy::kUnlessNumber;
    }
  }
  return secrecy;
}

std::string_view shown_value(std::string_view value, Secrecy secrecy) {
  constexpr size_t kLongestNumber = 15;
  const bool is_number = value.size() <= kLongestNumber && std::ranges::any_of(value, is_digit) &&
                         value.find_first_not_of("0123456789.,_-+ekKMB") == std::string_view::npos;
  const bool hides = secrecy == Secrecy::kSecret || (secrecy == Secrecy::kUnlessNumber && !is_number);
  return hides && !value.empty() ? kMask : value;
}

// After a switch such as --use-auth-token comes another flag. A credential may start with a dash too, but
// then has capitals or digits.
bool starts_with_flag(std::string_view text) {
  const std::string_view name(text.begin(), std::ranges::find_if_not(text, is_of_name));
  return name.starts_with('-') &&
         (name.starts_with("--") || name.size() == 2 ||
          std::ranges::none_of(name, [](char letter) { return is_upper(letter) || is_digit(letter); }));
}

// Where a shell would end the first word. A quote that is never closed is one that opened further out.
size_t shell_word_size(std::string_view text) {
  for (size_t at = 0; at < text.size(); ++at) {
    if (is_among(text[at], kBlanks) || is_among(text[at], ";&|")) return at;
    if (text[at] == '\\' && at + 1 < text.size() && !is_among(text[at + 1], "'\"")) {
      ++at;
    } else if (is_among(text[at], "'\"")) {
      const size_t closing = text.find(text[at], at + 1);
      if (closing != std::string_view::npos) at = closing;
    }
  }
  return text.size();
}

// Of the text after "://". A password may hold a slash that should have been escaped.
size_t user_info_size(std::string_view text) {
  text = text.substr(0, text.find_first_of(kBlanks));
  const std::string_view authority = text.substr(0, text.find('/'));
  if (const size_t at = authority.rfind('@'); at != std::string_view::npos) return at;
  const size_t colon = authority.rfind(':');
  const bool has_password = colon != std::string_view::npos && !parse_integer(authority.substr(colon + 1));
  return has_password && contains(text, "@") ? text.find('@') : 0;
}

// What stands between a name and its value: `=`, `": ` or, after a flag, blanks. 0 if no value follows.
size_t separator_size(std::string_view name, std::string_view rest) {
  const auto skip = [&](size_t from, std::string_view letters) {
    return std::min(rest.find_first_not_of(letters, from), rest.size());
  };
  if (rest.starts_with('=')) return 1;
  const size_t sign = skip(0, "\\'\"] \t\r\n");
  if (sign == rest.size() || rest.substr(sign).starts_with("://")) return 0;
  if (is_among(rest[sign], "=:")) return skip(sign + 1, kBlanks);
  const size_t value = skip(skip(0, "'\""), "\\ \t\r\n");
  return name.starts_with('-') && value > 0 && !starts_with_flag(rest.substr(value)) ? value : 0;
}

// An argument is one value, blanks and all, unless it is a script or is seen to hold several words.
void append_masked(std::string& out, std::string_view text, bool is_script) {
  while (!text.empty() && out.size() < kLongestCommand) {
    if (text.starts_with("://")) {
      out += take_prefix(text, 3);
      out += shown_value(take_prefix(text, user_info_size(text)), Secrecy::kSecret);
    } else if (!is_of_name(text.front())) {
      is_script = is_script || is_among(text.front(), kBlanks);
      out += take_prefix(text, 1);
    } else {
      const std::string_view name =
          take_prefix(text, std::ranges::find_if_not(text, is_of_name) - text.begin());
      out += name;
      const Secrecy secrecy = secrecy_of(name);
      const size_t separator = secrecy == Secrecy::kPublic ? 0 : separator_size(name, text);
      if (separator == 0) continue;
      out += take_prefix(text, separator);
      if (text.starts_with("Bearer ") || text.starts_with("Basic "))
        out += take_prefix(text, text.find(' ') + 1);
      out += shown_value(take_prefix(text, is_script ? shell_word_size(text) : text.size()), secrecy);
    }
  }
}

// Has a long run that mixes letters with digits, or changes case more often than words do.
bool looks_generated(std::string_view text) {
  constexpr size_t kShortestKey = 16;
  size_t run = 0;
  size_t changes = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool goes_on = is_lower(text[at]) || is_upper(text[at]) || is_digit(text[at]);
    run = goes_on ? run + 1 : 0;
    if (run <= 1) {
      changes = 0;
    } else if (is_digit(text[at]) != is_digit(text[at - 1]) ||
               (is_upper(text[at]) && is_lower(text[at - 1]))) {
      ++changes;
    }
    if (run >= kShortestKey && changes >= 4) return true;
  }
  return false;
}

// Of a literal that starts with its quote, up to the one that closes it.
size_t literal_size(std::string_view text) {
  size_t at = 1;
  while (at < text.size() && text[at] != text.front()) at += text[at] == '\\' ? 2 : 1;
  return std::min(at, text.size());
}

// Code computes keys and tokens all the time, and only a literal can give one away. So the rest stays.
class SourceMasker {
 public:
  std::string mask(std::string_view text, std::string_view comment_sign) && {
    while (!text.empty() && !text.starts_with(comment_sign)) {
      if (is_among(text.front(), "'\"")) {
        add_literal(text);
      } else if (is_of_name(text.front())) {
        add_word(text);
      } else {
        add_sign(take_prefix(text, 1).front());
      }
    }
    return std::move(out_);
  }

 private:
  void add_literal(std::string_view& text) {
    const std::string_view literal = take_prefix(text, literal_size(text));
    const std::string_view content = literal.substr(1);
    out_ += literal.front();
    if (!content.empty() && (secret_depth_ || looks_generated(content))) {
      out_ += kMask;
    } else {
      append_masked(out_, content, false);
    }
    out_ += take_prefix(text, 1);
    // As in {"token": x}, environ["TOKEN"] = x and getenv("TOKEN", x).
    if (std::ranges::all_of(content, is_of_name)) note_name(content, text, "] ", "=:,");
  }

  void add_word(std::string_view& text) {
    constexpr size_t kShortestPin = 4;
    const std::string_view word =
        take_prefix(text, std::ranges::find_if_not(text, is_of_name) - text.begin());
    const bool is_pin = is_digit(word.front()) && word.size() >= kShortestPin;
    out_ += is_pin && secret_depth_ && secrecy_ == Secrecy::kSecret ? kMask : word;
    note_name(word.substr(word.rfind('.') + 1), text, " ", "=:({+");
  }

  void note_name(std::string_view name, std::string_view rest, std::string_view skipped,
                 std::string_view signs) {
    const size_t sign = rest.find_first_not_of(skipped);
    if (secret_depth_ || sign == std::string_view::npos || !is_among(rest[sign], signs)) return;
    secrecy_ = secrecy_of(name);
    if (secrecy_ == Secrecy::kPublic) return;
    secret_depth_ = depth_ - static_cast<int>(std::ranges::count(rest.substr(0, sign), ']'));
    skips_comma_ = rest[sign] == ',';
  }

  void add_sign(char sign) {
    out_ += sign;
    depth_ += (is_among(sign, "([{") ? 1 : 0) - (is_among(sign, ")]}") ? 1 : 0);
    // Outside all brackets a comma makes a tuple, which is still the value.
    const bool ends_item = sign == ',' && !std::exchange(skips_comma_, false) && depth_ > 0;
    if (secret_depth_ && (depth_ < *secret_depth_ || (ends_item && depth_ == *secret_depth_)))
      secret_depth_.reset();
  }

  std::string out_;
  int depth_ = 0;
  std::optional<int> secret_depth_;  // set within the value of a telling name
  Secrecy secrecy_ = Secrecy::kPublic;
  bool skips_comma_ = false;
};

}  // namespace

std::string masked_source(std::string_view line, std::string_view comment_sign) {
  return SourceMasker().mask(line, comment_sign);
}

std::string masked_command(std::span<const std::string> words) {
  std::string line;
  std::string_view flag;  // the word before, if this one may be its value
  for (const std::string& word : words) {
    if (line.size() >= kLongestCommand) break;
    if (!starts_with_flag(word) && shown_value(word, secrecy_of(flag)) == kMask) {
      line += kMask;
      flag = "";
    } else {
      // As in sh -c and bash -lc.
      append_masked(line, word, flag.size() <= 4 && flag.ends_with('c'));
      flag = word.starts_with('-') && std::ranges::all_of(word, is_of_name) ? std::string_view(word) : "";
    }
    line += ' ';
  }
  return std::string(trim(std::string_view(line).substr(0, kLongestCommand)));
}

}  // namespace memvigil
