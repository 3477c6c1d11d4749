#include "verdict/recording.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "base/text.h"
#include "record/json.h"
#include "record/old_text.h"

namespace memvigil {
namespace {

constexpr int kRecordingFormat = 1;
constexpr double kMillion = 1e6;
constexpr uint64_t kMostNumbers = 1 << 16;

void require_sound(bool is_sound) {
  if (!is_sound) throw std::invalid_argument("damaged");
}

void add_text(RecordingState& state, const std::string& text) {
  state.texts.push_back(state.index_of_text.emplace(text, state.texts.size()).first->first);
}

// An entry as a row of whole numbers. Each type lists its fields once, to write and to read. A field that is
// added at the end of an entry reads as 0 from older recordings.
class Row {
 public:
  Row(RecordingState& state, std::vector<uint64_t>& numbers, bool reading)
      : state_(state), numbers_(numbers), reading_(reading) {}

  void operator()(auto&... fields) { (list(fields), ...); }

 private:
  void list(Settings& settings) {
    (*this)(settings.limit, settings.leak_min.bytes, settings.leak_min.share_of_headroom, settings.ignore,
            settings.checkpoint_and_stop);
  }
  void list(IgnoreRule& rule) { (*this)(rule.name, rule.line); }
  void list(Moment& moment) { (*this)(moment.step, moment.seconds); }
  void list(Observation& observation) {
    KernelLevel& kernel = observation.kernel;
    (*this)(observation.moment, observation.at_step, observation.steps_taken, observation.phase,
            kernel.resident_floor, kernel.resident_peak, kernel.copied, kernel.read, observation.domains);
    list_changes(observation.lines);
  }
  void list(DomainLevel& level) {
    (*this)(level.domain, level.floor, level.peak, level.error, level.headroom, level.idle_floor);
  }
  void list(LineLevel& level) {
    list_line(level.line);
    (*this)(level.domain, level.floor, level.error);
  }
  void list(Round& round) {
    (*this)(round.moment, round.steps_taken, round.finding_step, round.concludes, round.is_training,
            round.is_worker, round.is_build_tool, round.is_finalizing, round.has_other_processes,
            round.may_find_holder, round.others_bytes, round.promised_bytes, round.input_bytes, round.budgets,
            round.plan, round.is_failing);
  }
  void list(Plan& plan) {
    std::optional<double> retired;
    (*this)(plan.last_step, plan.epoch_end, plan.epoch_start, plan.epochs_ended, retired);
  }
  void list(Budget& budget) {
    (*this)(budget.limit.bytes, budget.limit.source, budget.used, budget.own, budget.sharers, budget.surge);
  }
  void list(EvidenceAnswer& answer) {
    (*this)(answer.domain, answer.line, answer.series, answer.was_asked, answer.evidence);
    if (answer.evidence) list_annotations(answer.evidence->site.stack);
  }
  void list(LeakCircumstances& evidence) {
    Site& site = evidence.site;
    auto bytes = static_cast<int64_t>(evidence.cause.bytes);
    bool retired = false;
    (*this)(evidence.cause.leak_class, evidence.cause.line, bytes, evidence.interposed,
            evidence.glibc_allocator, evidence.objects_sampled, site.domain, site.origin, site.phase,
            site.borrowed, site.stack, evidence.in_one_call, retired, evidence.subject);
    evidence.cause.bytes = static_cast<double>(bytes);
  }
  void list(Frame& frame) {
    (*this)(frame.file, frame.line, frame.function, frame.module, frame.offset, frame.user, frame.language);
  }
  void list(SourceAnswer& answer) {
    GrowthSource& source = answer.source;
    (*this)(answer.domain, source.processes, source.other_pid, source.other_bytes, source.stack);
    list_annotations(source.stack);
  }
  void list(SpeakerAnswer& answer) { (*this)(answer.domain, answer.speaks); }
  void list(FoundHolder& found) {
    Holder& one = found.holder;
    bool retired = false;
    (*this)(found.domain, found.blame, found.leak_class, one.form, one.kept, one.holding, one.path, one.scope,
            one.whole, one.in_library, retired, one.noun, one.item_noun, one.length, one.bytes,
            one.leak_bytes, one.item_rate, one.byte_rate, one.per_step, one.capacity, one.capacity_name,
            one.bytes_to_come, one.resetter, one.rival, one.checked, one.agreeing, one.container, one.span,
            one.are_objects);
  }
  void list(WordedHolder& found) {
    Finding leak;
    (*this)(found.domain, found.blame, found.leak_class, leak.holder, leak.advice, leak.notes, leak.holding,
            leak.bound_bytes);
    mask_again(leak);
    found.holder = {
        .form = found.leak_class == LeakClass::kCache ? Holder::Form::kCompileCache : Holder::Form::kVariable,
        .holding = leak.holding,
        .bytes_to_come = leak.bound_bytes.value_or(0),
        .words = leak.holder};
  }
  void list(Note& note) { (*this)(note.label, note.text); }
  void list(RecordingIsFull& /*unused*/) {}

  void list(Origin& origin) { list_below(origin, kOriginNames.size()); }
  void list(Language& language) { list_below(language, kLanguageNames.size()); }
  void list(LeakClass& leak_class) { list_below(leak_class, kLeakClassNames.size()); }
  void list(Holding& holding) { list_below(holding, kHoldingNames.size()); }
  void list(Holder::Form& form) { list_below(form, Holder::kFormNames.size()); }
  void list(Holder::Kept& kept) { list_below(kept, Holder::kKeptNames.size()); }
  void list(Sharers& sharers) { list_below(sharers, static_cast<size_t>(Sharers::kFileSystem) + 1); }
  void list(Domain& domain) {
    int index = domain.index();
    list_below(index, Domain::kCount);
    domain = Domain::from_index(index);
  }

  // Apart from the frames, since older recordings have none, and few frames do.
  void list_annotations(Stack& stack) {
    std::vector<size_t> annotated;
    for (size_t index = 0; index < stack.size(); ++index) {
      if (!stack[index].source.empty() || !stack[index].package.empty()) annotated.push_back(index);
    }
    list(annotated);
    for (const size_t index : annotated) {
      Frame& frame = stack.at(index);
      (*this)(frame.source, frame.package, frame.version, frame.responsible);
      mask_again(frame);
    }
  }

  // Most lines stay as they were, and come in no fixed place. One whose floor falls to 0 is gone.
  void list_changes(std::vector<LineLevel>& lines) {
    std::map<LineId, LineLevel> differences;
    const auto add_to = [](std::map<LineId, LineLevel>& sums, const LineLevel& level, uint64_t sign) {
      LineLevel& sum = sums[level.line];
      sum = {level.line, level.domain, static_cast<int64_t>(sum.floor + sign * level.floor),
             static_cast<int64_t>(sum.error + sign * level.error)};
      if (sum.floor == 0 && sum.error == 0) sums.erase(level.line);
    };
    if (!reading_) {
      for (const auto& [id, level] : state_.lines) add_to(differences, level, -1);
      for (const LineLevel& level : lines) add_to(differences, level, 1);
    }
    std::vector<LineLevel> changes;
    for (const auto& [id, change] : differences) changes.push_back(change);
    list(changes);
    for (const LineLevel& change : changes) add_to(state_.lines, change, 1);
    require_sound(state_.lines.size() < kMostNumbers);
    lines.clear();
    for (const auto& [id, level] : state_.lines) lines.push_back(level);
  }

  // An id has 20 digits, and its index among the texts three.
  void list_line(LineId& line) {
    std::string text = cat(static_cast<int64_t>(line));
    list(text);
    line = parse_integer(text).value_or(0);
  }

  void list(std::string& text) {
    if (!reading_ && !state_.index_of_text.contains(text)) add_text(state_, text);
    uint64_t index = reading_ ? 0 : state_.index_of_text.at(text);
    list_below(index, state_.texts.size());
    text = state_.texts[index];
  }

  void list(double& value) {
    int64_t millionths = std::llround(value * kMillion);
    list(millionths);
    value = static_cast<double>(millionths) / kMillion;
  }

  template <typename T>
  void list(std::optional<T>& value) {
    bool is_set = value.has_value();
    list(is_set);
    if (is_set) list(value ? *value : value.emplace());
  }

  template <typename T>
  void list(std::vector<T>& items) {
    size_t size = items.size();
    list_below(size, reading_ ? numbers_.size() + 1 : SIZE_MAX);
    items.resize(size);
    for (T& item : items) list(item);
  }

  void list(std::map<Domain, std::vector<Budget>>& budgets) {
    std::vector<std::pair<Domain, std::vector<Budget>>> pairs(budgets.begin(), budgets.end());
    list(pairs);
    budgets = {pairs.begin(), pairs.end()};
  }
  void list(std::pair<Domain, std::vector<Budget>>& pair) {
    (*this)(pair.first, pair.second);
    for (Budget& budget : pair.second) budget.limit.unit = pair.first.unit();
  }

  template <typename T>
  void list_below(T& value, uint64_t bound) {
    auto number = static_cast<uint64_t>(value);
    list(number);
    require_sound(number < bound);
    value = static_cast<T>(number);
  }

  template <std::integral T>
  void list(T& value) {
    if (!reading_) return numbers_.push_back(static_cast<uint64_t>(value));
    require_sound(next_ < 2 * kMostNumbers);
    value = static_cast<T>(next_ < numbers_.size() ? numbers_[next_] : 0);
    ++next_;
  }

  RecordingState& state_;
  std::vector<uint64_t>& numbers_;
  bool reading_;
  size_t next_ = 0;
};

// Each row builds on those before it, so a wrong digit or a lost line would go on unseen.
uint64_t check_of(const std::vector<uint64_t>& numbers, const RecordingState& state) {
  uint64_t check = state.texts.size();
  for (const uint64_t number : numbers) check = check * 1'000'003 + number;
  return check % 997;
}

template <size_t Tag = 0>
Entry entry_with_tag(uint64_t tag) {
  if constexpr (Tag + 1 < std::variant_size_v<Entry>) {
    if (tag != Tag) return entry_with_tag<Tag + 1>(tag);
  }
  return Entry(std::in_place_index<Tag>);
}

uint64_t number_in_row(std::string_view word) {
  const auto number = parse_integer(word);
  require_sound(number.has_value());
  return number.value_or(0);
}

}  // namespace

void normalize(Round& round) {
  const auto round_time = [](Moment& moment) {
    moment.seconds = std::round(moment.seconds * kMillion) / kMillion;
  };
  round_time(round.moment);
  for (Observation& observation : round.observations) {
    round_time(observation.moment);
    std::ranges::sort(observation.lines, {}, &LineLevel::line);
  }
}

RecordingEncoder::RecordingEncoder(const Identity& identity, const Settings& settings, size_t most_bytes)
    : room_(most_bytes) {
  Json header = identity;
  header.update({{"type", "recording"}, {"format", kRecordingFormat}});
  pending_ = json_text(header) + '\n';
  room_ -= pending_.size();
  add(settings);
}

void RecordingEncoder::add_round(const Round& round) {
  for (const Observation& observation : round.observations) add(observation);
  add(round);
}

void RecordingEncoder::add(Entry entry) {
  constexpr size_t kLastRowBytes = 16;
  if (is_full_) return;
  const std::string text = encode(entry);
  is_full_ = text.size() + kLastRowBytes > room_;
  pending_ += is_full_ ? cat(Entry(RecordingIsFull()).index(), '\n') : text;
  room_ -= std::min(text.size(), room_);
}

std::string RecordingEncoder::encode(Entry& entry) {
  const size_t known_texts = state_.texts.size();
  std::vector<uint64_t> numbers;
  std::visit(Row(state_, numbers, false), entry);
  std::string text;
  for (size_t index = known_texts; index < state_.texts.size(); ++index)
    text += json_text(state_.texts[index]) + '\n';
  text += cat(entry.index(), ' ', numbers.size(), ' ', check_of(numbers, state_));
  std::vector<uint64_t>& last = state_.last_numbers[entry.index()];
  last.resize(numbers.size());
  size_t unchanged = 0;
  for (size_t index = 0; index < numbers.size(); ++index) {
    if (const auto change = static_cast<int64_t>(numbers[index] - last[index]); change != 0) {
      text += cat(' ', unchanged > 0 ? cat(unchanged, ':') : "", change);
      unchanged = 0;
    } else {
      ++unchanged;
    }
  }
  last = std::move(numbers);
  return text + '\n';
}

RecordingDecoder::RecordingDecoder(std::string_view text) {
  const size_t end = std::min(text.find('\n'), text.size());
  text_ = text.substr(std::min(end + 1, text.size()));
  Json header = Json::parse(text.substr(0, end), nullptr, false);
  if (!header.is_object() || header["type"] != "recording" || !header["format"].is_number_integer())
    throw std::invalid_argument("not a memvigil recording, or its first line is damaged");
  if (header["format"] > kRecordingFormat) {
    throw std::invalid_argument(cat("recorded in format ", header["format"].dump(),
                                    ", and this memvigil reads up to ", kRecordingFormat,
                                    ": upgrade memvigil"));
  }
  try {
    identity_ = header.get<Identity>();
  } catch (const std::exception&) {
    throw std::invalid_argument("line 1 is damaged");
  }
}

std::optional<Entry> RecordingDecoder::next() try {
  std::vector<Observation> observations;
  for (size_t end = text_.find('\n'); end != std::string_view::npos; end = text_.find('\n')) {
    const std::string_view line = text_.substr(0, end);
    text_.remove_prefix(end + 1);
    ++line_number_;
    if (line.starts_with('"')) {
      add_text(state_, Json::parse(line).get<std::string>());
      continue;
    }
    Entry entry = decode(line);
    if (auto* observation = std::get_if<Observation>(&entry)) {
      observations.push_back(std::move(*observation));
      continue;
    }
    if (auto* worded = std::get_if<WordedHolder>(&entry)) return FoundHolder(*worded);
    if (auto* round = std::get_if<Round>(&entry)) round->observations = std::move(observations);
    return entry;
  }
  return std::nullopt;
} catch (const std::exception&) {
  throw std::invalid_argument(cat("line ", line_number_, " is damaged"));
}

Entry RecordingDecoder::decode(std::string_view line) {
  const std::vector<std::string_view> words = split(line, " ");
  const uint64_t tag = number_in_row(words.at(0));
  std::vector<uint64_t>& numbers = state_.last_numbers.at(tag);
  Entry entry = entry_with_tag(tag);
  if (std::holds_alternative<RecordingIsFull>(entry) && words.size() == 1) return entry;
  numbers.resize(std::min(number_in_row(words.at(1)), kMostNumbers));
  size_t index = 0;
  for (size_t at = 3; at < words.size(); ++at) {
    const size_t colon = words[at].find(':');
    if (colon != std::string_view::npos) index += number_in_row(words[at].substr(0, colon));
    numbers.at(index++) += number_in_row(words[at].substr(colon + 1));
  }
  require_sound(number_in_row(words.at(2)) == check_of(numbers, state_));
  std::visit(Row(state_, numbers, true), entry);
  return entry;
}

}  // namespace memvigil
