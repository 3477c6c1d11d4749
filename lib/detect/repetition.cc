#include "detect/repetition.h"

#include <algorithm>
#include <set>

namespace memvigil {
namespace {

constexpr size_t kKeptStacks = 96;

// Whether a line was left, and then reached again.
bool comes_back(std::vector<int> lines) {
  lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
  return std::set(lines.begin(), lines.end()).size() < lines.size();
}

}  // namespace

void RepetitionFinder::add(const Stack& stack) {
  Stack frames = job_frames(stack);
  std::ranges::reverse(frames);
  if (stacks_.size() == kKeptStacks) stacks_.pop_front();
  if (!frames.empty() && frames.front().user) stacks_.push_back(std::move(frames));
}

std::optional<Frame> RepetitionFinder::find_loop(const Stack& stepped_at, const LoopIndexes& indexes) const {
  if (stacks_.empty()) return std::nullopt;
  // The loop is in the outermost function whose line changes.
  const Stack& last = stacks_.back();
  size_t depth = last.size() - 1;
  for (const Stack& stack : stacks_)
    depth = std::min<size_t>(depth, std::ranges::mismatch(last, stack, is_same_place).in1 - last.begin());
  const Frame& inner = last[depth];
  std::vector<int> lines;
  for (const Stack& stack : stacks_) {
    if (stack.size() <= depth || stack[depth].file != inner.file || stack[depth].function != inner.function)
      return std::nullopt;
    lines.push_back(stack[depth].line);
  }
  const auto index = indexes.find(inner.file);
  if (index == indexes.end()) return std::nullopt;
  const auto holds = [&](const PythonLoopIndex::Statement* loop, int line) {
    return std::ranges::count(index->second.loops_around(line), loop) > 0;
  };
  const auto loops = index->second.loops_around(inner.line);
  const auto loop = std::ranges::find_if(loops, [&](const PythonLoopIndex::Statement* candidate) {
    return std::ranges::all_of(lines, [&](int line) { return holds(candidate, line); });
  });
  if (loop == loops.end()) return std::nullopt;
  const bool leads_to_steps = std::ranges::any_of(
      stepped_at, [&](const Frame& frame) { return frame.file == inner.file && holds(*loop, frame.line); });
  if ((*loop)->block == PythonLoopIndex::Block::kFor && !leads_to_steps) return std::nullopt;
  // A busy wait may be caught only at its test.
  const bool only_tests = (*loop)->block != PythonLoopIndex::Block::kFor && inner.line == (*loop)->line;
  if (!comes_back(lines) && !only_tests) return std::nullopt;
  Frame first = inner;
  first.line = (*loop)->line;
  return first;
}

}  // namespace memvigil
