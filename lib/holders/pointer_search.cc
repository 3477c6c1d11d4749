#include "holders/pointer_search.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "stack/python_frames.h"

namespace memvigil {
namespace {

using By = Keeping::By;

constexpr size_t kWitnesses = 32;
constexpr size_t kFewestWitnesses = 4;
constexpr size_t kMostBystanders = 2048;  // the leak's other samples, through which a chain is found sooner
constexpr double kAgreeingShare = 0.75;
constexpr int kMostPasses = 14;
// A container that moves during a pass is missed, and then leaves its old pointers in freed memory.
constexpr int kPassesForLoss = 2, kPassesAfterStalePointers = 4;
// A library's table may list blocks that a Python object owns, and the stack those that a global does.
constexpr int kPassesForFartherHolder = 4;

bool is_unreachable(By by) { return by >= By::kNothing && by <= By::kNativeCycle; }

Holder::Form form_of_unreachable(By by) {
  using enum Holder::Form;
  return by == By::kNothing    ? kLost
         : by == By::kOwnCycle ? kLostCycle
         : by == By::kGarbage  ? kGarbage
                               : kNativeCycle;
}

// The value that most have, if that is nearly all.
template <typename Value>
std::optional<Value> commonest(const std::vector<Value>& values) {
  for (const Value& value : values) {
    if (static_cast<double>(std::ranges::count(values, value)) >=
        kAgreeingShare * static_cast<double>(values.size()))
      return value;
  }
  return std::nullopt;
}

PythonOwner owner_among(const std::vector<Keeping>& keepings) {
  std::vector<uintptr_t> objects;
  std::vector<uintptr_t> classes;
  for (const Keeping& keeping : keepings) {
    objects.push_back(keeping.owner.start);
    classes.push_back(keeping.owner.python_class);
  }
  if (const auto object = commonest(objects)) return {*object};
  return {commonest(classes).value_or(0), true};
}

}  // namespace

PointerSearch::PointerSearch(std::vector<Question> questions, std::vector<AddressRange> sampled,
                             std::vector<uintptr_t> threads, bool (*is_live)(const Sample&))
    : questions_(std::move(questions)),
      sampled_(std::move(sampled)),
      threads_(std::move(threads)),
      is_live_(is_live) {
  std::ranges::sort(sampled_, {}, &AddressRange::start);
}

// Small objects are not sampled one by one, but an arena that a leak has filled has little else.
std::vector<PointerSearch::Sample> PointerSearch::objects_in(const std::vector<Sample>& arenas) const {
  std::vector<Sample> objects;
  uint64_t random = 1;
  const auto draw = [&](size_t count) {
    return static_cast<size_t>(next_uniform(random) * static_cast<double>(count)) % count;
  };
  for (size_t tries = 0; tries < 4 * kWitnesses && objects.size() < kWitnesses; ++tries) {
    const Sample& arena = arenas[draw(arenas.size())];
    const auto blocks = live_blocks_of_pool(memory_, arena.range.start + draw(arena.range.size));
    if (blocks && !blocks->empty()) objects.push_back({(*blocks)[draw(blocks->size())], 1, true});
  }
  return objects;
}

void PointerSearch::begin() {
  const size_t most_samples = kWitnesses + kMostBystanders / questions_.size();
  for (Question& question : std::exchange(questions_, {})) {
    if (question.samples.empty()) continue;
    std::vector<Sample>& samples = question.samples;
    // A draw by weight, without replacement.
    const auto lot = [](const Sample& sample) {
      uint64_t random = sample.range.start;
      return -std::log(next_uniform(random)) / static_cast<double>(sample.weight + 1);
    };
    std::ranges::sort(samples, {}, lot);
    if (samples.front().is_python_arena) {
      std::erase_if(samples, [](const Sample& sample) { return !sample.is_python_arena; });
      samples = objects_in(samples);
    }
    Case& one = cases_.emplace_back(Case{question.id, question.leak_bytes});
    for (const Sample& sample : std::span(samples).first(std::min(samples.size(), most_samples))) {
      const auto index = graph_.add(describe_block(memory_, sample.range));
      if (!index || one.witnesses.size() == kWitnesses) continue;
      graph_.want(*index);
      one.witnesses.push_back({*index, sample});
    }
  }
}

std::optional<Holder> PointerSearch::name_root(const std::vector<Keeping>& agreeing) const {
  using Storage = NativeRoots::Storage;
  const NativeRoots& roots = scan_->roots();
  std::vector<std::pair<Storage, std::string>> areas;
  std::vector<std::string> symbols;
  std::map<uintptr_t, std::string> named;
  for (const Keeping& keeping : agreeing) {
    const NativeRoots::Area& area = *roots.around(keeping.root);
    areas.emplace_back(area.storage, area.binary);
    const auto [known, is_new] = named.try_emplace(keeping.root);
    if (is_new) known->second = roots.symbol_at(keeping.root);
    symbols.push_back(known->second);
  }
  const auto area = commonest(areas);
  if (!area) return std::nullopt;
  return Holder{.form = area->first == Storage::kGlobal        ? Holder::Form::kGlobal
                        : area->first == Storage::kThreadLocal ? Holder::Form::kThreadLocal
                                                               : Holder::Form::kStack,
                .path = commonest(symbols).value_or(""),
                .scope = area->second};
}

std::optional<PointerSearch::Answer> PointerSearch::judge(Case& one) {
  std::erase_if(one.witnesses, [&](const Witness& witness) {
    if (!witness.sample.is_python_arena) return !is_live_(witness.sample);
    const auto block = small_block_around(memory_, witness.sample.range.start);
    return !block || block->is_free;
  });
  std::map<By, double> weights;
  std::vector<Keeping> keepings;
  double all = 0;
  double open = 0;
  for (const Witness& witness : one.witnesses) {
    const Keeping& keeping = keepings.emplace_back(graph_.keeping_of(witness.index));
    const auto weight = static_cast<double>(witness.sample.weight);
    weights[keeping.by] += weight;
    all += weight;
    open += keeping.is_open ? weight : 0;
  }
  const bool are_enough =
      keepings.size() >= kFewestWitnesses || all > static_cast<double>(one.leak_bytes) / 2;
  one.is_over = !are_enough || passes_ >= kMostPasses;
  if (!are_enough) return std::nullopt;
  const auto [most, weight] =
      *std::ranges::max_element(weights, {}, [](const auto& entry) { return entry.second; });
  const By by = weight >= kAgreeingShare * all ? most : By::kUnknown;
  one.passes_leading = std::exchange(one.leading, by) == by ? one.passes_leading + 1 : 1;
  const bool is_settled = open < (1 - kAgreeingShare) * all;
  // Whoever copies a pointer has not lost it, however often the passes miss the copy that counts.
  const bool are_moving = 2 * std::ranges::count(keepings, true, &Keeping::has_moved) > std::ssize(keepings);
  if (are_moving && (by == By::kUnknown || is_unreachable(by))) one.passes_leading = 0;

  std::erase_if(keepings, [&](const Keeping& keeping) { return keeping.by != by; });
  Answer answer{one.id};
  const bool has_python = python_interpreter_address() != 0;
  if (is_unreachable(by)) {
    const bool may_have_moved =
        2 * std::ranges::count(keepings, true, &Keeping::has_stale_pointer) > std::ssize(keepings);
    one.is_over = !scan_->is_whole() || passes_ >= kMostPasses + kPassesAfterStalePointers;
    if (one.is_over || one.passes_leading < (may_have_moved ? kPassesAfterStalePointers : kPassesForLoss))
      return std::nullopt;
    answer.holder = {.form = form_of_unreachable(by),
                     .holding = by == By::kGarbage ? Holding::kUnknown : Holding::kLost};
  } else if (by == By::kRoot) {
    const bool is_on_stack = std::ranges::any_of(keepings, &Keeping::is_only_on_stack);
    if (one.passes_leading < (is_on_stack || (has_python && !is_settled) ? kPassesForFartherHolder : 1))
      return std::nullopt;
    answer.holder = name_root(keepings);
  } else if (by == By::kPython) {
    one.is_over |= is_settled || (passes_ >= kPassesForFartherHolder &&
                                  2 * std::ranges::count(keepings, 0, &Keeping::root) < std::ssize(keepings));
    answer.owner = owner_among(keepings);
    return answer.owner.address != 0 && !std::exchange(one.has_told_owner, true) ? std::optional(answer)
                                                                                 : std::nullopt;
  } else {
    one.is_over |= is_settled && one.passes_leading >= kPassesForLoss;
    // Beside Python, a long chain is most often an autograd graph, which has a variable of its own.
    if (!one.is_over || has_python || weights[By::kUnknown] < kAgreeingShare * all) return std::nullopt;
    answer.holder = {.form = Holder::Form::kBlocks};
  }
  one.is_over = true;
  if (!answer.holder) return std::nullopt;
  answer.holder->checked = std::ssize(one.witnesses);
  answer.holder->are_objects =
      2 * std::ranges::count(keepings, true, &Keeping::has_object) > std::ssize(keepings);
  answer.holder->agreeing = std::ssize(keepings);
  for (Keeping& keeping : keepings) {
    if (!is_unreachable(by)) answer.referrers.push_back(std::move(keeping.blocks));
  }
  return answer;
}

void PointerSearch::end_pass(std::vector<Answer>& answers) {
  ++passes_;
  for (PointerGraph::Index index = 0; index < graph_.size(); ++index) {
    if (const HeapBlock& block = graph_.block(index); block.python_class != 0)
      graph_.set_references(index, static_cast<int64_t>(memory_.word_at(block.start).value_or(0)));
  }
  for (Case& one : cases_) {
    if (auto answer = judge(one)) answers.push_back(std::move(*answer));
  }
  std::erase_if(cases_, [](const Case& one) { return one.is_over; });
  if (!cases_.empty()) scan_->find_shortcuts(shortcuts_);
  scan_.reset();
}

std::vector<PointerSearch::Answer> PointerSearch::advance(double seconds) {
  const int64_t deadline = thread_cpu_nanoseconds() + std::llround(seconds * 1e9);
  if (!memory_.open()) {
    questions_.clear();
    cases_.clear();
  }
  if (!questions_.empty()) begin();
  std::vector<Answer> answers;
  while (!cases_.empty() && answers.empty() && thread_cpu_nanoseconds() < deadline) {
    if (!scan_) scan_ = std::make_unique<PointerScan>(memory_, graph_, sampled_, shortcuts_, threads_);
    if (!scan_->advance()) end_pass(answers);
  }
  memory_.close();
  return answers;
}

}  // namespace memvigil
