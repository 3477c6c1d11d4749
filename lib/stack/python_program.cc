#include "stack/python_program.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"

namespace memvigil {
namespace {

constexpr off_t kLongestConsoleScript = 2048;

std::vector<std::string> command_words_of(int pid) {
  const std::string text = read_file(cat("/proc/", pid, "/cmdline")).value_or("");
  std::vector<std::string> words;
  for (size_t at = 0; at < text.size(); at += words.back().size() + 1) words.emplace_back(&text[at]);
  return words;
}

void add_top_package(PythonProgram& program, std::string_view module) {
  const std::string_view top = module.substr(0, module.find('.'));
  if (!top.empty() && top != "memvigil") program.packages.emplace_back(top);
}

// Every installer writes the same few lines: "from acme.cli import main", and later "sys.exit(main())".
std::string module_of_console_script(const std::string& path) {
  struct stat file {};
  // A script that comes through a pipe can be read only once.
  if (path.ends_with(".py") || starts_with_any(path, {"/dev/", "/proc/"}) || stat(path.c_str(), &file) != 0 ||
      !S_ISREG(file.st_mode) || file.st_size > kLongestConsoleScript)
    return {};
  const std::string text = read_file(path).value_or("");
  if (!text.starts_with("#!") || !contains(text, "sys.argv[0] = ")) return {};
  const std::vector<std::string_view> lines = split(text, "\n");
  for (const std::string_view line : lines) {
    const auto words = split(line, " ");
    if (words.size() == 4 && words[0] == "from" && lines.back().starts_with(cat("sys.exit(", words[3])))
      return std::string(words[1]);
  }
  return {};
}

PythonProgram program_of(const std::vector<std::string>& words) {
  PythonProgram program;
  size_t at = 1;
  for (; at < words.size() && words[at].starts_with('-'); ++at) {
    // Flags may be joined, as in -um acme and -macme.
    const std::string& word = words[at];
    const size_t flag = word.starts_with("--") ? std::string::npos : word.find_first_of("cmWX");
    if (flag == std::string::npos) continue;
    const std::string value =
        flag + 1 < word.size() || ++at == words.size() ? word.substr(flag + 1) : words[at];
    if (word[flag] == 'c') return {.launcher = value.starts_with("from multiprocessing.") ? "<string>" : ""};
    if (word[flag] != 'm') continue;
    add_top_package(program, value);
    break;
  }
  if (program.packages.empty() && at < words.size()) {
    add_top_package(program, module_of_console_script(words[at]));
    if (!program.packages.empty()) program.launcher = base_name(words[at]);
  }
  // As in `python -m cProfile -m acme` and `coverage run -m acme`.
  for (++at; !program.packages.empty() && at + 1 < words.size(); ++at) {
    if (words[at] == "-m") add_top_package(program, words[at + 1]);
  }
  return program;
}

}  // namespace

PythonProgram read_python_program(const std::vector<std::string>& words, int pid) {
  PythonProgram program = program_of(words);
  const bool is_spawned = program.launcher == "<string>";
  program.pid = is_spawned ? getppid() : pid;
  if (is_spawned) program.packages = program_of(command_words_of(program.pid)).packages;
  return program;
}

}  // namespace memvigil
