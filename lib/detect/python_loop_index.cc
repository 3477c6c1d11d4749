#include "detect/python_loop_index.h"

#include <algorithm>

#include "base/text.h"

namespace memvigil {
namespace {

constexpr size_t kLongestCode = 300;

// Where the string that opens at `start` ends.
size_t end_of_string(std::string_view source, size_t start) {
  const bool triple = source.substr(start, 3) == std::string(3, source[start]);
  const std::string_view quote = source.substr(start, triple ? 3 : 1);
  for (size_t at = start + quote.size(); at < source.size(); at += source[at] == '\\' ? 2 : 1) {
    if (source.substr(at).starts_with(quote)) return at + quote.size();
    if (source[at] == '\n' && !triple) return at;
  }
  return source.size();
}

// Reads on to the line end that ends the statement.
size_t read_statement(std::string_view source, size_t at, std::string& code) {
  for (int depth = 0; at < source.size() && (source[at] != '\n' || depth > 0);) {
    const char letter = source[at];
    if (letter == '#') {
      at = std::min(source.find('\n', at), source.size());
    } else if (letter == '"' || letter == '\'') {
      at = end_of_string(source, at);
      code += "''";
    } else if (letter == '\\') {
      at = std::min(source.find('\n', at), source.size() - 1) + 1;
    } else {
      depth += (contains("([{", {&letter, 1}) ? 1 : 0) - (contains(")]}", {&letter, 1}) ? 1 : 0);
      if (code.size() < kLongestCode) code += letter;
      ++at;
    }
  }
  return at;
}

PythonLoopIndex::Block block_opened_by(std::string_view code) {
  auto words = split(code, " \t(:");
  if (words.size() > 1 && words[0] == "async") words.erase(words.begin());
  if (words.size() < 2) return PythonLoopIndex::Block::kOther;
  if (words[0] == "def" || words[0] == "class") return PythonLoopIndex::Block::kScope;
  if (words[0] == "for") return PythonLoopIndex::Block::kFor;
  if (words[0] != "while") return PythonLoopIndex::Block::kOther;
  // `while not stop.is_set()` is as endless as `while True`. A comparison is a sign of counting.
  return code.find_first_of("<>") == std::string_view::npos ? PythonLoopIndex::Block::kForever
                                                            : PythonLoopIndex::Block::kWhile;
}

std::string_view first_word(const PythonLoopIndex::Statement& statement) {
  return std::string_view(statement.code).substr(0, statement.code.find_first_of(" \t(:"));
}

bool is_conditional(const PythonLoopIndex::Statement& statement) {
  const std::string_view word = first_word(statement);
  return word == "if" || word == "elif" || word == "else" || word == "except";
}

}  // namespace

PythonLoopIndex::PythonLoopIndex(std::string_view source) {
  if (source.starts_with("\xef\xbb\xbf")) source.remove_prefix(3);
  for (int line = 1; !source.empty();) {
    const size_t indent = std::min(source.find_first_not_of(" \t"), source.size());
    std::string code;
    const std::string_view whole = source.substr(0, read_statement(source, indent, code) + 1);
    if (!trim(code).empty())
      add({line, static_cast<int>(indent), -1, block_opened_by(code), std::string(trim(code))});
    line += static_cast<int>(std::ranges::count(whole, '\n'));
    source.remove_prefix(whole.size());
  }
}

void PythonLoopIndex::add(Statement statement) {
  int parent = static_cast<int>(statements_.size()) - 1;
  while (parent >= 0 && statements_[parent].indent >= statement.indent) parent = statements_[parent].parent;
  statement.parent = parent;
  statements_.push_back(std::move(statement));
}

const PythonLoopIndex::Statement* PythonLoopIndex::statement_at(int line) const {
  const auto after = std::ranges::upper_bound(statements_, line, {}, &Statement::line);
  return after == statements_.begin() ? nullptr : &after[-1];
}

std::vector<const PythonLoopIndex::Statement*> PythonLoopIndex::loops_around(int line) const {
  std::vector<const Statement*> loops;
  for (const Statement* at = statement_at(line); at != nullptr && at->block != Block::kScope;
       at = parent_of(at)) {
    if (at->block != Block::kOther) loops.push_back(at);
  }
  return loops;
}

std::vector<PythonLoopIndex::Arm> PythonLoopIndex::branches_to(int line) const {
  std::vector<Arm> arms;
  const Statement* own = statement_at(line);
  for (const Statement* at = own; at != nullptr && at->block != Block::kScope; at = parent_of(at)) {
    // A call on the line of a test is a part of it, unless the block is on that line too.
    if (!is_conditional(*at) || (at == own && at->code.ends_with(':')) || contains(at->code, "__name__"))
      continue;
    const Statement* test = at;
    while (first_word(*at) == "else" && test > statements_.data() &&
           (test == at || test->indent > at->indent))
      --test;
    arms.push_back({test, test != at});
  }
  return arms;
}

std::vector<const PythonLoopIndex::Statement*> PythonLoopIndex::exits_around(int line) const {
  const std::vector<const Statement*> loops = loops_around(line);
  std::vector<const Statement*> tests;
  for (const Statement& statement : statements_) {
    const std::string_view last_word =
        std::string_view(statement.code).substr(statement.code.find_last_of(" :") + 1);
    if (last_word != "continue" && last_word != "break") continue;
    const auto own_loops = loops_around(statement.line);
    const auto arms = branches_to(statement.line);
    if (!own_loops.empty() && !arms.empty() && std::ranges::count(loops, own_loops.front()) > 0)
      tests.push_back(arms.front().test);
  }
  return tests;
}

}  // namespace memvigil
