#include "monitors/leak/pointer_probe.h"

#include <algorithm>
#include <bit>

#include "base/clock.h"
#include "base/text.h"
#include "track/tracker.h"

namespace memvigil {
namespace {

constexpr double kShareOfCore = 0.1;
constexpr double kMostCredit = 2;
constexpr double kLongestSlice = 0.25;
constexpr double kSecondsAtExit = 1;
constexpr double kSecondsToStay = 0.7;
constexpr int64_t kStepsToStay = 2;
constexpr int kMostSearches = 5;  // each after the leak has doubled
constexpr size_t kMostQuestions = 8;

struct ListedBlock {
  TrackedBlock block;
  LineId line = 0;
  Origin origin = Origin::kHeap;
};

std::vector<ListedBlock> list_blocks() {
  std::vector<TrackedBlock> blocks;
  std::vector<ListedBlock> listed;
  const LockedTracker tracker;
  tracker->heap.list(blocks);
  tracker->mappings.list(blocks);
  listed.reserve(blocks.size());
  for (const TrackedBlock& block : blocks)
    listed.push_back(
        {block, tracker->sites.line_of(block.charge.site), tracker->sites.origin_of(block.charge.site)});
  return listed;
}

bool is_still_tracked(const PointerSearch::Sample& sample) {
  return is_sampled(std::bit_cast<const void*>(sample.range.start)) ||
         LockedTracker()->mappings.find(sample.range.start);
}

}  // namespace

bool PointerProbe::may_answer(const Finding& leak) {
  return search_ ? asked_.contains(leak.id) : is_due(leak) && inquiries_[leak.id].searches == 0;
}

bool PointerProbe::is_due(const Finding& leak) {
  const Inquiry& inquiry = inquiries_[leak.id];
  return leak.domain == Domain::host() &&
         (leak.leak_class == LeakClass::kHeap || leak.leak_class == LeakClass::kMapping) &&
         inquiry.searches < kMostSearches && leak.bytes >= 2 * inquiry.bytes_at_search;
}

void PointerProbe::begin(const std::vector<Finding>& leaks) {
  const std::vector<ListedBlock> blocks = list_blocks();
  std::vector<PointerSearch::Question> questions;
  asked_.clear();
  for (const Finding& leak : leaks) {
    const auto line = growth_.judge().line_of(leak.id);
    if (!is_due(leak) || questions.size() == kMostQuestions) continue;
    ++inquiries_[leak.id].searches;
    inquiries_[leak.id].bytes_at_search = leak.bytes;
    PointerSearch::Question question{leak.id, static_cast<int64_t>(leak.bytes)};
    for (const auto& [block, its_line, origin] : blocks) {
      // A pool keeps what it reserves, whoever holds the parts.
      if (its_line == line && origin != Origin::kReservation && earlier_blocks_.contains(block.address))
        question.samples.push_back(
            {{block.address, block.charge.size}, block.charge.weight, origin == Origin::kPythonArena});
    }
    if (question.samples.empty()) continue;
    asked_.insert(leak.id);
    questions.push_back(std::move(question));
  }
  listed_.reset();
  earlier_blocks_.clear();
  if (questions.empty() || !context_.code.start(queue_)) return;
  std::vector<AddressRange> sampled;
  for (const ListedBlock& listed : blocks) {
    if (listed.origin == Origin::kHeap) sampled.push_back({listed.block.address, listed.block.charge.size});
  }
  std::vector<uintptr_t> threads;
  if (context_.steps.stepped_at) threads.push_back(context_.steps.stepped_at->pthread);
  search_ = std::make_shared<PointerSearch>(std::move(questions), std::move(sampled), std::move(threads),
                                            is_still_tracked);
}

void PointerProbe::send_slice(double seconds) {
  slice_.send(queue_, [search = search_, seconds] {
    const int64_t start = thread_cpu_nanoseconds();
    Slice slice{search->advance(seconds)};
    slice.is_over = search->is_over();
    slice.cpu_seconds = static_cast<double>(thread_cpu_nanoseconds() - start) * 1e-9;
    return slice;
  });
}

// The line of the sampled block that is nearest to most of the leak's.
std::optional<Frame> PointerProbe::container_of(const PointerSearch::Answer& answer) {
  if (answer.referrers.empty()) return std::nullopt;
  std::map<uintptr_t, const ListedBlock*> by_address;
  const std::vector<ListedBlock> blocks = list_blocks();
  for (const ListedBlock& listed : blocks) by_address[listed.block.address] = &listed;
  std::map<LineId, size_t> votes;
  for (const std::vector<uintptr_t>& referrers : answer.referrers) {
    const auto known =
        std::ranges::find_if(referrers, [&](uintptr_t one) { return by_address.contains(one); });
    if (known == referrers.end()) continue;
    const LineId line = by_address[*known]->line;
    if (2 * ++votes[line] <= answer.referrers.size()) continue;
    const auto sites = LockedTracker()->sites.sites_of_line(line, 1);
    return sites.empty() ? std::nullopt : blame_of(context_.code.name(sites[0].trace));
  }
  return std::nullopt;
}

void PointerProbe::collect() {
  auto slice = slice_.collect();
  if (!slice) return;
  credit_ -= slice->cpu_seconds;
  for (PointerSearch::Answer& answer : slice->answers) {
    if (answer.owner.address != 0) inquiries_[answer.id].owner = answer.owner;
    if (!answer.holder) continue;
    Holder holder = *answer.holder;
    holder.container = container_of(answer);
    const Finding* leak = context_.findings.find(answer.id);
    if (leak == nullptr || !leak->holder.empty() ||
        (holder.form == Holder::Form::kBlocks && !holder.container))
      continue;
    const auto is_users_binary = [&](const Frame& frame) {
      return frame.user && frame.module == holder.scope;
    };
    holder.in_library = !holder.scope.empty() && std::ranges::none_of(leak->stack, is_users_binary);
    holder.scope = base_name(holder.scope);
    growth_.set_holder(*leak, holder);
  }
  if (slice->is_over) search_.reset();
}

void PointerProbe::review(const std::vector<Finding>& leaks) {
  credit_ = std::min(credit_ + kShareOfCore * (context_.now - std::exchange(credited_at_, context_.now)),
                     kMostCredit);
  collect();
  if (slice_.is_pending()) return;
  if (search_ && std::ranges::none_of(leaks, [&](const Finding& leak) { return asked_.contains(leak.id); }))
    search_.reset();
  if (!search_ && std::ranges::any_of(leaks, [&](const Finding& leak) { return is_due(leak); })) {
    if (!listed_) {
      listed_ = {context_.steps.taken, context_.now};
      for (const ListedBlock& listed : list_blocks()) earlier_blocks_.insert(listed.block.address);
    }
    const bool awaits_steps =
        context_.steps.taken < listed_->step + kStepsToStay &&
        std::ranges::any_of(leaks, [](const Finding& leak) { return leak.bytes_per_step.has_value(); });
    if (context_.now - listed_->seconds >= kSecondsToStay && !awaits_steps) begin(leaks);
  }
  if (search_ && credit_ > 0) send_slice(std::min(credit_, kLongestSlice));
}

void PointerProbe::conclude(const std::vector<Finding>& leaks) {
  // What Python has begun to tear down would pass for lost.
  if (leaks.empty() || python_is_finalizing() || !queue_.has_thread()) return;
  const double deadline = monotonic_seconds() + kSecondsAtExit;
  while (search_ && queue_.flush(deadline - monotonic_seconds())) {
    collect();
    if (!search_ || monotonic_seconds() >= deadline) return;
    send_slice(std::min(deadline - monotonic_seconds(), kLongestSlice));
  }
}

}  // namespace memvigil
