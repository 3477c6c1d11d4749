#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace memvigil {

// The statements of a Python file and the loops around them, from its indentation.
class PythonLoopIndex {
 public:
  enum class Block : uint8_t { kOther, kScope, kFor, kWhile, kForever };

  struct Statement {
    int line = 0;
    int indent = 0;
    int parent = -1;
    Block block = Block::kOther;
    std::string code;  // without comments, and without what its strings hold
  };

  explicit PythonLoopIndex(std::string_view source);

  // Null before the first.
  const Statement* statement_at(int line) const;
  // Within its function, innermost first. A loop's own line counts as inside it.
  std::vector<const Statement*> loops_around(int line) const;

  struct Arm {
    const Statement* test;
    bool is_else;
  };
  // The conditions and handlers that it lies under, likewise.
  std::vector<Arm> branches_to(int line) const;
  // The conditions of each `continue` and `break` in the loops around it.
  std::vector<const Statement*> exits_around(int line) const;

 private:
  void add(Statement statement);
  const Statement* parent_of(const Statement* statement) const {
    return statement->parent < 0 ? nullptr : &statements_[statement->parent];
  }

  std::vector<Statement> statements_;
};

// By path. A file that could not be read is absent.
using LoopIndexes = std::map<std::string, PythonLoopIndex>;

}  // namespace memvigil
