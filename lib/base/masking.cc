#include "base/masking.h"

#include <algorithm>

#include "base/files.h"
#include "base/known_words.h"
#include "base/local_files.h"
#include "base/text.h"

namespace memvigil {
namespace {

constexpr size_t kLongestCommand = 4096;
constexpr std::string_view kMask = "***";
constexpr std::string_view kBlanks = " \t\r\n";
constexpr size_t kNone = std::string_view::npos;

// A longer number that is not round may be a PIN or a key.
constexpr size_t kDigitsInString = 3;
constexpr size_t kDigitsInCommand = 5;
constexpr size_t kDigitsInCode = 11;
constexpr size_t kDigitsInSize = 20;

bool is_among(char letter, std::string_view letters) { return letters.find(letter) != kNone; }

// Of the run of letters, digits and `others` that the text starts with.
size_t run_size(std::string_view text, std::string_view others) {
  return std::ranges::find_if(text,
                              [&](char one) { return !is_alphanumeric(one) && !is_among(one, others); }) -
         text.begin();
}

std::string_view take(std::string_view& text, size_t size) {
  const std::string_view start = text.substr(0, size);
  text.remove_prefix(start.size());
  return start;
}

bool ends_with_any(std::string_view name, std::string_view endings) {
  const std::string lower = lowercase(name.substr(0, name.find_last_not_of(":'\"") + 1));
  return std::ranges::any_of(split(endings, " "), [&](std::string_view one) { return lower.ends_with(one); });
}

// After such a name, not even a number or a known word is harmless.
bool names_credential(std::string_view name) {
  return ends_with_any(
      name,
      "key token secret password passwd pass phrase pwd pw pin otp auth authorization bearer credential");
}

bool is_file_name(std::string_view name) {
  constexpr std::string_view kExtensions =
      " bin c cc cfg ckpt cpp csv cu gz h h5 ini ipynb jar java jpg json jsonl log npy npz onnx parquet pkl "
      "png pt pth py "
      "safetensors sbatch sh so tar toml tsv txt wav yaml yml zip ";
  return run_size(name, "_-.") == name.size() && contains(name, ".") &&
         contains(kExtensions, cat(' ', name.substr(name.rfind('.') + 1), ' '));
}

// `existing` is how much of it was found as a path.
std::string masked_value(std::string_view value, size_t most_digits, size_t existing = 0) {
  if (const size_t scheme = run_size(value, "+"); value.substr(scheme).starts_with("://"))
    return cat(scheme <= 10 ? value.substr(0, scheme + 3) : "", kMask);
  const std::string_view found = take(value, existing + (existing > 0 ? 1 : 0));
  if (is_known_text(value, most_digits)) return cat(found, value);
  const std::string_view folder = take(value, value.rfind('/') + 1);
  const bool has_host = found.empty() && folder.find('.') < folder.find('/') && !folder.starts_with('.');
  if (!is_file_name(value) || has_host || contains(folder, ":")) return cat(found, kMask);
  return cat(found, is_known_text(folder, most_digits) ? folder : "***/", value);
}

// Of the string that the text starts with, with its quotes. The braces of an f-string may hold further
// strings.
size_t string_size(std::string_view text, std::string_view quote, bool has_fields, int depth = 0) {
  constexpr int kDeepest = 8;
  int braces = 0;
  for (size_t at = quote.size(); at < text.size(); ++at) {
    const std::string_view rest = text.substr(at);
    if (braces == 0 && rest.starts_with(quote)) return at + quote.size();
    if (braces == 0 && rest[0] == '\n' && (quote == "'" || quote == "\"")) return at;
    if (rest.starts_with("\\\r\n")) {
      at += 2;
    } else if (rest[0] == '\\' ? !rest.starts_with("\\{") : braces == 0 && rest.starts_with("{{")) {
      ++at;
    } else if (braces > 0 && is_among(rest[0], "'\"") && !is_among(text[at - 1], ":")) {
      if (depth == kDeepest) break;
      at += string_size(rest, rest.substr(0, 1), is_among(text[at - 1], "fF"), depth + 1) - 1;
    } else if (has_fields) {
      braces = std::max(braces + (rest[0] == '{' ? 1 : 0) - (rest[0] == '}' ? 1 : 0), 0);
    }
  }
  return text.size();
}

size_t size_through(std::string_view text, std::string_view end, size_t from) {
  return std::min(text.find(end, from), text.size() - std::min(end.size(), text.size())) + end.size();
}

// `prefix` is the name just before the quote, such as f, rb or R.
std::string_view take_string(std::string_view& code, std::string_view prefix, bool is_python) {
  const size_t delimiter = code.find_first_of("(\" ", 1);
  if (!is_python && prefix.ends_with('R') && delimiter != kNone && code[delimiter] == '(')
    return take(code, size_through(code, cat(')', code.substr(1, delimiter - 1), '"'), delimiter));
  const std::string_view quote = code.substr(0, code.starts_with(std::string(3, code[0])) ? 3 : 1);
  const bool has_fields = is_python && contains(" f fr rf t tr rt ", cat(' ', lowercase(prefix), ' '));
  return take(code, string_size(code, quote, has_fields));
}

// Of the comment that the code starts with, or of the arguments of a notebook's `!command` or `%magic`.
size_t comment_size(std::string_view code, std::string_view sign, std::string_view before) {
  if (sign == "//" && code.starts_with("/*")) return size_through(code, "*/", 2);
  before = before.substr(0, before.find_last_not_of(" \t") + 1);
  const bool is_magic =
      code.starts_with('%') && !code.starts_with("% ") && (before.empty() || is_among(before.back(), "\n="));
  const bool is_shell = code.starts_with('!') && !code.starts_with("!=");
  if (!code.starts_with(sign) && !(sign == "#" && (is_magic || is_shell))) return 0;
  size_t end = code.find('\n');
  while (end != kNone && code[0] != '#' && code[end - 1] == '\\') end = code.find('\n', end + 1);
  return std::min(end, code.size());
}

// Only the last `wanted` bytes are judged. The rest is read for its strings and comments, which is much
// quicker.
std::string masked_code(std::string_view code, std::string_view comment_sign, size_t wanted) {
  const bool is_python = comment_sign == "#";
  std::string out;
  std::string_view name;  // the last name or string, which the next value may belong to
  while (!code.empty()) {
    if (code.size() > wanted && out.ends_with('\n')) out.clear();
    if (const size_t size = comment_size(code, comment_sign, out); size > 0) {
      if (contains(take(code, size), "\n")) out += '\n';
    } else if (is_among(code[0], is_python ? "'\"" : "'\"`")) {
      const bool has_prefix = !name.empty() && name.end() == code.begin() && is_alphanumeric(name.back());
      const std::string_view string = take_string(code, has_prefix ? name : "", is_python);
      const std::string_view quote = string.substr(0, 1);
      const size_t first = std::min(string.find_first_not_of(quote), string.size());
      const std::string_view content = string.substr(first, string.find_last_not_of(quote) + 1 - first);
      const bool spans_lines = contains(string, "\n");
      const bool hides = spans_lines || code.size() > wanted || (!content.empty() && names_credential(name));
      out += cat(spans_lines ? "\n" : "", quote,
                 hides ? std::string(kMask) : masked_value(content, kDigitsInString), quote);
      name = string;
    } else if (is_digit(code[0])) {
      const std::string_view number = take(code, run_size(code, is_python ? "_" : "_'"));
      const bool is_harmless = number.size() <= kDigitsInString ||
                               (!names_credential(name) &&
                                (number.size() <= kDigitsInCode || is_known_text(number, kDigitsInCode)));
      out += is_harmless ? number : kMask;
    } else if (const size_t letters = run_size(code, "_"); letters > 0) {
      out += name = take(code, letters);
    } else {
      out += take(code, 1);
    }
  }
  return out;
}

// As a person names a flag or a variable: lr, hf_token, batchSize or HF_TOKEN.
bool is_name(std::string_view name) {
  if (name.empty() || !is_alphanumeric(name[0]) || is_digit(name[0]) || run_size(name, "_-.") < name.size())
    return false;
  const bool is_capitals = std::ranges::none_of(name, is_lower);
  for (size_t at = 0; at < name.size(); ++at) {
    const bool starts_word =
        at > 0 && at + 2 < name.size() && is_lower(name[at + 1]) && is_lower(name[at + 2]);
    if (is_upper(name[at]) && (is_capitals ? at > 0 && is_digit(name[at - 1]) : !starts_word)) return false;
  }
  return true;
}

// Where a shell would end the first word, which is given without its quotes.
std::string take_shell_word(std::string_view& script) {
  std::string word;
  for (char quote = 0; !script.empty() && (quote != 0 || !is_among(script[0], " \t\r\n;&|<>()"));) {
    const char letter = take(script, 1)[0];
    if (letter == '\\' && (quote == 0 || (quote == '"' && script.find_first_of("\"\\$`") == 0))) {
      word += take(script, 1);
    } else if (quote == 0 ? is_among(letter, "'\"") : letter == quote) {
      quote = quote == 0 ? letter : '\0';
    } else {
      word += letter;
    }
  }
  return word;
}

// Masks the words of one command in turn, since each tells what the next one is.
class CommandMasker {
 public:
  explicit CommandMasker(const LocalFiles& files, int depth = 0) : files_(files), depth_(depth) {}

  // `is_whole` unless it may be a part of an argument that was split at its blanks.
  std::string word(std::string_view word, bool is_program = false, bool is_whole = true) {
    const bool runs_next = previous_.starts_with('-') && !previous_.starts_with("--") && is_whole;
    const bool is_flag = word.starts_with('-');
    std::string shown;
    if (runs_next && previous_.ends_with('c') && interpreter_ != Interpreter::kNeither) {
      shown = interpreter_ == Interpreter::kShell ? CommandMasker(files_, depth_ + 1).script(word)
                                                  : masked_source(word, "#");
    } else if (previous_ == "-m" && interpreter_ == Interpreter::kPython &&
               run_size(word, "_.") == word.size()) {
      shown = word;
    } else if (!contains(previous_, "=") && names_credential(previous_) && !word.starts_with("--")) {
      shown = kMask;
    } else {
      shown = is_program && run_size(word, "_-./+") == word.size() ? std::string(word) : argument(word);
    }
    if (!is_flag || word == "-" || word == "--" || (word.starts_with("-m") && word != "-m")) {
      const std::string_view name = shown == word ? base_name(word) : "";
      interpreter_ = name.starts_with("python")                                ? Interpreter::kPython
                     : contains(" sh bash dash zsh ksh ", cat(' ', name, ' ')) ? Interpreter::kShell
                                                                               : Interpreter::kNeither;
    }
    previous_ = is_flag || shown == word ? word : "";
    return shown;
  }

  std::string script(std::string_view text) {
    constexpr int kDeepest = 4;
    std::string out;
    while (!text.empty() && out.size() < kLongestCommand && depth_ < kDeepest) {
      if (text.starts_with('#') || text.starts_with("\\\n")) {
        take(text, text[0] == '#' ? text.find('\n') : 2);
      } else if (is_among(text[0], " \t\r\n;&|<>()")) {
        if (is_among(text[0], "\n;&|")) previous_.clear();
        out += take(text, 1);
      } else {
        const std::string_view quote = text.substr(0, is_among(text[0], "'\"") ? 1 : 0);
        out += cat(quote, word(take_shell_word(text), false, !quote.empty()), quote);
      }
    }
    return out;
  }

 private:
  enum class Interpreter : uint8_t { kNeither, kPython, kShell };

  std::string argument(std::string_view word, bool may_assign = true) const {
    // A word that ends in = is more likely base64.
    const size_t equals = word.find('=');
    const std::string_view name = word.substr(0, equals);
    const std::string_view bare = name.substr(std::min(name.find_first_not_of("-+"), name.size()));
    const bool is_short_flag = name.starts_with('-') && !name.starts_with("--") && !bare.empty();
    if (is_short_flag && !is_known_text(word, kDigitsInCommand)) {
      // As in -lc, -j8, -Xmx4g and -pPASSWORD.
      const size_t size = starts_with_any(word, {"-Xmx", "-Xms"}) ? 4 : word.size() == 3 ? 3 : 2;
      return cat(word.substr(0, size), masked_value(word.substr(size), kDigitsInString));
    }
    if (equals == kNone && word.starts_with("--") && is_name(bare)) return std::string(word);
    if (equals != kNone && is_name(bare) && (word.starts_with('-') || !word.ends_with('='))) {
      const std::string_view value = word.substr(equals + 1);
      if (names_credential(name)) return cat(name, '=', kMask);
      // As in --env=NAME=value.
      return cat(name, '=',
                 may_assign && word.starts_with("--") && !value.starts_with('-') ? argument(value, false)
                                                                                 : operand(value));
    }
    return operand(word);
  }

  std::string operand(std::string_view word) const {
    std::string shown = masked_value(word, kDigitsInCommand);
    if (shown == word) return shown;
    for (const char* folder : {"/usr/bin/", "/usr/local/bin/"}) {
      const std::string program = cat(folder, word);
      if (!contains(word, "/") && files_.existing_size(program) == program.size()) return std::string(word);
    }
    return masked_value(word, kDigitsInCommand, files_.existing_size(word));
  }

  const LocalFiles& files_;
  int depth_;
  std::string previous_;
  Interpreter interpreter_ = Interpreter::kNeither;  // while the words are its options
};

bool names_program_of(int pid, std::string_view name) {
  return !name.empty() && base_name(read_link(cat("/proc/", pid, "/exe"))).starts_with(name);
}

std::string masked_words(std::span<const std::string> words, std::string_view process, bool has_program) {
  const LocalFiles files(read_link(cat("/proc/", process, "/cwd")));
  CommandMasker masker(files);
  std::string line;
  for (size_t at = 0; at < words.size() && line.size() < kLongestCommand; ++at) {
    line += at > 0 || has_program ? masker.word(words[at], at == 0) : masker.script(words[at]);
    line += ' ';
  }
  return std::string(trim(std::string_view(line).substr(0, kLongestCommand)));
}

}  // namespace

std::string masked_command(std::span<const std::string> words) { return masked_words(words, "self", true); }

std::string masked_command_of(int pid, std::span<const std::string> words) {
  return masked_words(words, std::to_string(pid),
                      !words.empty() && names_program_of(pid, base_name(words[0])));
}

std::string masked_process_name(int pid, std::string_view name) {
  std::string shown = masked_text(name);
  return shown != name && names_program_of(pid, name) ? std::string(name) : shown;
}

std::string masked_command_line(std::string_view line) {
  const LocalFiles files(read_link("/proc/self/cwd"));
  CommandMasker masker(files);
  const std::string program = masker.word(take(line, line.find(' ')), true);
  return program + masker.script(line);
}

std::string masked_source(std::string_view code, std::string_view comment_sign) {
  return masked_code(code, comment_sign, code.size());
}

std::string masked_line(std::string_view code, std::string_view comment_sign) {
  if (code.ends_with('\n')) code.remove_suffix(1);
  std::string shown = masked_code(code, comment_sign, code.size() - (code.rfind('\n') + 1));
  std::ranges::replace(shown, '\t', ' ');
  return std::string(trim(std::string_view(shown).substr(shown.rfind('\n') + 1)));
}

std::string_view comment_sign_of(std::string_view path) {
  const std::string_view name = base_name(path);
  const std::string extension = lowercase(name.substr(std::min(name.rfind('.'), name.size())));
  if (extension.empty() || starts_with_any(extension, {".py", ".pxd", ".ipy"})) return "#";
  return extension.starts_with(".f") ? "!" : "//";
}

std::string masked_text(std::string_view text) {
  constexpr std::string_view kSigns = " =,;()[]{}<>|!?'\"";
  std::string out;
  for (std::string_view name; !text.empty();) {
    out += take(text, text.find_first_not_of(kSigns));
    const std::string_view piece = take(text, text.find_first_of(kSigns));
    const size_t most_digits =
        text.starts_with(" bytes") || ends_with_any(name, "size bytes alloc allocate allocating pid")
            ? kDigitsInSize
            : kDigitsInCommand;
    const std::string shown = names_credential(name) && !piece.empty() && piece != ":"
                                  ? std::string(kMask)
                                  : masked_value(piece, most_digits);
    if (shown != piece) take(text, text.find(' '));  // the signs may be part of it
    out += shown;
    if (piece != ":") name = piece;
  }
  return out;
}

std::string masked_keys(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    out += take(text, text.find('['));
    const std::string_view step = take(text, size_through(text, "]", 0));
    const auto parts = split(step, "[],'");
    const bool is_known = !(contains(step, "['") || contains(step, ", '")) ||
                          std::ranges::all_of(parts, [](std::string_view part) {
                            return is_known_text(part, kDigitsInString + 1);
                          });
    out += is_known ? step : "[<str>]";
  }
  return out;
}

}  // namespace memvigil
