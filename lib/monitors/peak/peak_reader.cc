#include "monitors/peak/peak_reader.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "alert/peak_words.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "model/fit_plan.h"
#include "runtime/process_state.h"
#include "stack/purpose.h"
#include "track/tracker.h"

namespace memvigil {
namespace {

using enum MemoryRole;

// The pages of a younger peak may be about to be touched, and that may be the end.
constexpr double kSecondsToTouch = 1;
// A site that holds more blocks has been passed again and again, by layers or by batches.
constexpr int kBlocksOfOnePass = 3;

Anatomy anatomy_of_peak(Domain domain) {
  const LockedTracker tracker;
  const auto* followed = tracker->sites.peaks().followed(domain);
  return followed != nullptr ? followed->peak : Anatomy{domain};
}

std::vector<Domain> domains_with_peaks() {
  std::vector<Domain> domains = LockedTracker()->sites.domains();
  std::erase_if(domains, [](Domain domain) { return domain != Domain::host() && !domain.is_device(); });
  return domains;
}

std::string trainer_among(const std::vector<PeakSite>& sites) {
  for (const PeakSite& site : sites) {
    for (const PythonFrame& frame : site.trace->python) {
      if (frame.place->file.ends_with("/transformers/trainer.py")) return "transformers";
      if (frame.place->file.ends_with("/trainer/trainer.py") && contains(frame.place->file, "lightning"))
        return "lightning";
    }
  }
  return "";
}

bool layers_repeat_among(const std::vector<PeakSite>& sites) {
  const auto recomputes = [](const PythonFrame& frame) {
    return frame.place->file.ends_with("/torch/utils/checkpoint.py");
  };
  int64_t balance = 0;
  for (const PeakSite& site : sites) {
    if (site.purpose.role != kActivations) continue;
    const bool repeats =
        site.blocks > kBlocksOfOnePass && std::ranges::none_of(site.trace->python, recomputes);
    balance += repeats ? site.bytes : -site.bytes;
  }
  return balance > 0;
}

// What the model is seen to do outranks the phase that the job is in.
std::string_view phase_of(const Anatomy& anatomy) {
  const EvalMode mode = anatomy.seen ? anatomy.seen->pass.eval_mode : EvalMode::kNone;
  if (anatomy.phase == kForwardPhase && mode == EvalMode::kEvaluates) return kEvalPhase;
  if (anatomy.phase == kEvalPhase && mode == EvalMode::kOnTrainingLine) return kForwardPhase;
  return anatomy.phase.empty() ? std::string_view(anatomy.job_phase) : anatomy.phase;
}

// The sites of one role on one line.
struct PeakLine {
  MemoryRole role;
  LineId line;
  int64_t bytes;
  const Trace* trace;  // of the largest
};

std::vector<PeakLine> lines_of(const std::vector<PeakSite>& sites) {
  std::vector<PeakLine> lines;
  for (const PeakSite& site : sites) {
    const auto known = std::ranges::find_if(lines, [&](const PeakLine& line) {
      return line.role == site.purpose.role && line.line == site.line;
    });
    if (known == lines.end()) {
      lines.push_back({site.purpose.role, site.line, site.bytes, site.trace.get()});
    } else {
      known->bytes += site.bytes;
    }
  }
  std::ranges::stable_sort(lines, std::greater(), &PeakLine::bytes);
  return lines;
}

// The sites were listed a little before the peak, so they give only the share.
void reassign(RoleBytes& roles, std::vector<PeakSite>& sites, MemoryRole from, MemoryRole to,
              const auto& applies) {
  double listed = 0;
  double moved = 0;
  for (PeakSite& site : sites) {
    if (site.purpose.role != from) continue;
    listed += static_cast<double>(site.bytes);
    if (!applies(site)) continue;
    site.purpose.role = to;
    moved += static_cast<double>(site.bytes);
  }
  const auto bytes = moved > 0 ? static_cast<int64_t>(moved / listed * static_cast<double>(roles[from])) : 0;
  roles[from] -= bytes;
  roles[to] += bytes;
}

Stack telling_part_of(const Stack& stack) {
  Stack kept;
  const auto blame = blame_of(stack);
  if (const Frame* call = library_of(stack); call != nullptr && *call != blame) kept.push_back(*call);
  if (blame) kept.push_back(*blame);
  return kept;
}

bool is_in_fused_attention(const Stack& stack) {
  return std::ranges::any_of(stack, [](const Frame& frame) {
    return frame.language == Language::kNative && contains(frame.function, "scaled_dot_product");
  });
}

PeakPart part_for_refusal(const Peak& peak, const Anatomy& anatomy, int64_t bytes) {
  const auto kind = anatomy.seen && peak.phase != kOptimizerPhase ? kind_of_tensor(anatomy.seen->pass, bytes)
                                                                  : std::nullopt;
  if (!kind)
    return {peak.phase == kOptimizerPhase ? kOptimizer
            : peak.phase == kForwardPhase ? kActivations
                                          : kOther,
            bytes};
  const std::string& narrow = anatomy.seen->pass.model.compute_type;
  return {.role = kind->role,
          .bytes = bytes,
          .type = kind->element_bytes == 4   ? "float32"
                  : kind->element_bytes == 2 ? narrow
                                             : ""};
}

// Within a forward pass only activations change, so the exact total tells more than the samples do.
std::vector<PassMark> marks_of(const SeenPass& seen, const Peak& peak) {
  std::vector<PassMark> marks = seen.marks;
  for (PassMark& mark : marks) {
    if (peak.phase == kForwardPhase && !seen.pass.model.is_sharded)
      mark.activations = std::max(mark.activations, peak.bytes_of_batch() - (peak.bytes - mark.live));
  }
  return marks;
}

// What was there as this pass began, if that is more than a layer or two can account for.
void find_earlier_passes(const SeenPass& seen, Division& division) {
  if (!seen.follows_another || seen.marks.empty() || seen.marks.front().layers_done > seen.pass.layers / 4)
    return;
  RoleBytes& roles = division.roles;
  const int64_t earlier = std::min(seen.marks.front().activations - roles[kLogits], roles[kActivations]);
  if (earlier < roles[kActivations] / 3) return;
  roles[kActivations] -= earlier;
  roles[kEarlierPasses] += earlier;
}

}  // namespace

void PeakReader::observe(const Observation& observation) {
  most_resident_ = std::max(most_resident_, observation.kernel.resident_peak);
  copied_ = observation.kernel.copied;
}

int64_t PeakReader::most_resident() {
  const ProcessMemory& memory = context_.gauges.memory();
  const LockedTracker tracker;
  const int64_t live = tracker->sites.live_bytes(Domain::host());
  const auto* host = tracker->sites.peaks().followed(Domain::host());
  if (host == nullptr) return most_resident_ = std::max(most_resident_, memory.resident);
  const int64_t libraries = host->now.roles[kLibraries];
  // Libraries are weighed just after they were imported, and for good once a model is there.
  const bool has_model = host->now.model.weights > 0 || context_.steps.taken > 0;
  if (!libraries_are_weighed_ && (has_model || libraries > libraries_seen_ + libraries_seen_ / 8)) {
    libraries_seen_ = libraries;
    // They reserve buffers that they never touch. But beside much else, those may be the job's.
    const int64_t untouched = live - libraries < libraries ? libraries : libraries / 3;
    unsampled_ = std::clamp(memory.resident - live - host->now.before, -untouched, libraries);
    libraries_are_weighed_ = has_model;
  }
  // A peak between two readings shows in the kernel's high-water mark, but so does a file that was mapped.
  const int64_t passed =
      std::min(memory.most_mapped - memory.mapped, host->peak.live + host->inherited - live);
  return most_resident_ = std::max(most_resident_, memory.resident + std::max<int64_t>(passed, 0));
}

int64_t PeakReader::total_of(const Anatomy& anatomy, bool at_exit) {
  if (anatomy.domain.is_device()) return anatomy.live;
  const int64_t resident = most_resident();
  const bool is_young = !at_exit && monotonic_seconds() - anatomy.monotonic_seconds < kSecondsToTouch;
  // The rest of a forked child's pages are its parent's.
  if (context_.identity.forked && is_interposed())
    return (is_young ? anatomy.live : std::min(anatomy.live, resident)) + copied_;
  return is_young ? std::max(resident, anatomy.live + anatomy.before + unsampled_) : resident;
}

void PeakReader::find_native_roles(RoleBytes& roles, std::vector<PeakSite>& sites) const {
  std::vector<Trace> traces;
  for (const PeakSite& site : sites) traces.push_back(*site.trace);
  const std::vector<Stack> stacks = context_.code.name(traces, NamingEffort::kRoutine);
  for (size_t index = 0; index < sites.size(); ++index) {
    PeakSite& site = sites[index];
    const MemoryRole role = role_in_libtorch(stacks[index]);
    if (role == kOther) continue;
    const int64_t bytes = std::min(site.bytes, roles[site.purpose.role]);
    roles[std::exchange(site.purpose.role, role)] -= bytes;
    roles[role] += bytes;
  }
}

// A stack tells who made a block. What has become of it may give it another role.
RoleBytes PeakReader::sampled_roles(const Anatomy& anatomy, std::vector<PeakSite>& sites,
                                    bool has_piled_up) const {
  RoleBytes roles = anatomy.roles;
  if (anatomy.domain == Domain::host() && roles[kLibraries] > 0)
    roles[kLibraries] = std::max<int64_t>(roles[kLibraries] + unsampled_, 0);
  if (python_interpreter_address() == 0) find_native_roles(roles, sites);
  const ForwardPass pass = anatomy.seen ? anatomy.seen->pass : ForwardPass();
  const auto is_of_many_batches = [&](const PeakSite& site) {
    const bool evaluates = site.purpose.phase == kEvalPhase || pass.eval_mode == EvalMode::kEvaluates;
    return evaluates && static_cast<int>(site.blocks) > std::max(pass.layers, kBlocksOfOnePass);
  };
  // A trainer gathers outputs into one tensor. Elsewhere a few blocks may be anything, such as inputs.
  if (trainer_among(sites).empty()) {
    reassign(roles, sites, kOutputs, kOther,
             [](const PeakSite& site) { return site.blocks <= kBlocksOfOnePass; });
  }
  if (pass.keeps_graph) return roles;
  reassign(roles, sites, kActivations, kOutputs, is_of_many_batches);
  if (has_piled_up) reassign(roles, sites, kActivations, kOther, [](const PeakSite&) { return true; });
  return roles;
}

// One part for each role, but one for each of the largest lines whose role is unknown.
std::vector<PeakPart> PeakReader::name_parts(const Division& division, const RoleBytes& sampled,
                                             const std::vector<PeakSite>& sites, bool& attention_is_fused) {
  constexpr size_t kMostOtherLines = 4;
  std::vector<PeakLine> lines = lines_of(sites);
  std::vector<PeakPart> parts;
  std::vector<Trace> traces;
  const auto add = [&](MemoryRole role, int64_t bytes, const Trace* trace) {
    if (bytes <= 0) return;
    parts.push_back({role, bytes});
    traces.push_back(trace != nullptr ? *trace : Trace());
  };
  const auto largest_of = [&](MemoryRole role) {
    const auto line = std::ranges::find(lines, role, &PeakLine::role);
    return line == lines.end() ? nullptr : line->trace;
  };
  int64_t given_away = std::max<int64_t>(sampled[kOther] - division.roles[kOther], 0);
  for (size_t index = 0; index < static_cast<size_t>(kOther); ++index) {
    const auto role = static_cast<MemoryRole>(index);
    const bool was_other = role == kWeights && given_away > sampled[kWeights];
    add(role, division.roles[role], largest_of(was_other ? kOther : role));
  }
  int64_t rest = division.roles[kOther];
  size_t other_lines = 0;
  for (const PeakLine& line : lines) {
    if (line.role != kOther || other_lines == kMostOtherLines) continue;
    const int64_t given = std::min(given_away, line.bytes);
    given_away -= given;
    const int64_t bytes = std::min(line.bytes - given, rest);
    if (bytes < std::max(division.roles.sum() / 100, 2 * kMiB)) continue;
    add(kOther, bytes, line.trace);
    rest -= bytes;
    ++other_lines;
  }
  add(kOther, rest + division.unexplained, nullptr);
  const std::vector<Stack> stacks = context_.code.name(traces, NamingEffort::kRoutine);
  for (size_t index = 0; index < parts.size(); ++index) {
    parts[index].stack = telling_part_of(stacks[index]);
    attention_is_fused |= parts[index].role == kAttentionScores && is_in_fused_attention(stacks[index]);
  }
  // One line of a native program may be reached by several stacks.
  for (auto part = parts.begin(); part != parts.end(); ++part) {
    const auto blame = blame_of(part->stack);
    const auto first = std::find_if(parts.begin(), part, [&](const PeakPart& other) {
      return blame && other.role == part->role &&
             is_same_place(blame_of(other.stack).value_or(Frame()), *blame);
    });
    if (first != part) first->bytes += std::exchange(part->bytes, 0);
  }
  std::erase_if(parts, [](const PeakPart& part) { return part.bytes == 0; });
  if (division.before > 0) parts.push_back({kOther, division.before, {{.function = "before memvigil"}}});
  std::ranges::stable_sort(parts, std::greater(), &PeakPart::bytes);
  return parts;
}

// A step that has ended shows its cost, unless its peak lay where the batch has little part in it.
void PeakReader::add_cost(Peak& peak, const Anatomy& anatomy, const Division& division,
                          const TensorRoles& tensors) const {
  FirstStep first;
  bool has_own_marks = true;
  std::optional<SeenPass> seen = anatomy.seen;
  const bool has_ended = context_.steps.taken > anatomy.steps_taken && !peak.refused;
  {
    const LockedTracker tracker;
    peak.usual_inputs = tracker->sites.peaks().usual_inputs();
    if (const auto* followed = tracker->sites.peaks().followed(peak.domain)) {
      first = {followed->first_activations, followed->first_batch};
      // A later step has few looks, and takes what the first took for the same inputs.
      const bool is_like_first = seen && followed->first_pass && seen->pass.trains &&
                                 anatomy.steps_taken > 0 &&
                                 seen->pass.inputs == followed->first_pass->pass.inputs &&
                                 seen->marks.size() < followed->first_pass->marks.size();
      if (is_like_first || (!seen && peak.phase == kOptimizerPhase)) seen = followed->first_pass;
      has_own_marks = !is_like_first;
      if (has_ended && peak.bytes_of_batch() < first.activations - first.activations / 10)
        seen = followed->first_pass;
    }
  }
  if (has_ended) peak.cost = cost_of_step(peak, division, anatomy.model, first);
  if (!peak.domain.is_device() || !seen || !is_phase_of_step(peak.phase)) return;
  Peak judged = peak;
  judged.pass = seen->pass;
  const std::vector<PassMark> marks = has_own_marks ? marks_of(*seen, judged) : seen->marks;
  judged.need = estimate_need(judged, anatomy.model, {marks, tensors.score_bytes, tensors.has_narrow_loss});
  if (!judged.need) return;
  if (!has_ended) {
    peak = std::move(judged);
    return;
  }
  const int64_t batch = judged.need->batch;
  const int64_t holes = bytes_under(judged, {.batch = batch}, true) - bytes_under(judged, {.batch = batch});
  if (peak.cost && peak.bytes_of_batch() >= first.activations - first.activations / 10) {
    peak.cost->batch_bytes += holes + holes / 2;  // the rest is measured, and so has no margin
    return;
  }
  // Far enough out for the pass to decide, and not the optimizer.
  constexpr int64_t kFar = 1 << 10;
  const int64_t far = bytes_under(judged, {.batch = kFar * batch}, true);
  const int64_t per_batch = (bytes_under(judged, {.batch = 2 * kFar * batch}, true) - far) / kFar;
  peak.cost = {batch, per_batch, std::min(far - kFar * per_batch, usable_room(peak) - per_batch)};
}

Peak PeakReader::read(const Anatomy& anatomy, int64_t total, const std::optional<Refusal>& refusal) {
  Peak peak{.domain = anatomy.domain,
            .bytes = total,
            .seconds = std::max(process_age() - (monotonic_seconds() - anatomy.monotonic_seconds), 0.0),
            .phase = std::string(phase_of(anatomy)),
            .optimizer_name = anatomy.model.optimizer_name,
            .trainer = trainer_among(anatomy.sites)};
  const bool is_between_steps = peak.phase == kEvalPhase || peak.phase == kCheckpointPhase;
  const bool is_within_step = is_phase_of_step(peak.phase);
  if (anatomy.steps_taken > 0 || (is_within_step && context_.steps.is_training()))
    peak.step = anatomy.step + (is_between_steps || anatomy.step == INT64_MAX ? 0 : 1);

  std::vector<PeakSite> sites = anatomy.sites;
  // Such a peak is only the end of a leak, whatever the job was doing then.
  const bool has_piled_up = is_explained_by_growth(context_.verdict(peak.domain).kept, total);
  if (has_piled_up && peak.phase == kLoadingPhase) peak.phase.clear();
  const bool is_of_pass = anatomy.seen && !has_piled_up;
  Anatomy sorted = anatomy;
  const TensorRoles tensors =
      is_of_pass
          ? find_tensor_roles(*anatomy.seen, refusal && peak.phase != kOptimizerPhase ? refusal->bytes : 0,
                              sorted.roles, sites)
          : TensorRoles();
  const RoleBytes sampled = sampled_roles(sorted, sites, has_piled_up);
  ModelSize model = anatomy.model;
  if (anatomy.seen && peak.domain.is_device())
    model.weights -= std::min(anatomy.seen->pass.model.second_model_bytes, model.weights / 2);
  Division division = divide_peak(peak.domain, total, sampled, model, peak.phase, anatomy.before);
  if (is_of_pass && peak.phase == kForwardPhase) find_earlier_passes(*anatomy.seen, division);
  peak.parts = name_parts(division, sampled, sites, peak.attention_is_fused);
  for (PeakPart& part : peak.parts) {
    if (const auto type = tensors.types.find(part.role); type != tensors.types.end())
      part.type = type->second;
  }
  if (refusal) peak.refused = part_for_refusal(peak, anatomy, refusal->bytes);
  peak.layers_repeat = layers_repeat_among(sites);
  if (is_within_step) {
    peak.gradients_to_come = std::max<int64_t>(model.gradients - division.roles[kGradients], 0);
    peak.optimizer_to_come = std::max<int64_t>(model.optimizer - division.roles[kOptimizer], 0);
  }
  if (anatomy.seen) peak.pass = anatomy.seen->pass;
  if (const auto budget = context_.gauges.tightest_budget(peak.domain))
    peak.room = std::max<int64_t>(budget->limit.bytes - std::max<int64_t>(budget->used - budget->own, 0), 0);
  if (peak.room) *peak.room -= context_.context_growth[peak.domain];
  if (refusal && refusal->room) peak.room = refusal->room;
  add_cost(peak, anatomy, division, tensors);
  return peak;
}

Peak PeakReader::read(Domain domain, bool at_exit) {
  const Anatomy anatomy = anatomy_of_peak(domain);
  return read(anatomy, total_of(anatomy, at_exit));
}

std::vector<Peak> PeakReader::read_all(bool at_exit) {
  std::vector<Peak> peaks;
  for (const Domain domain : domains_with_peaks()) peaks.push_back(read(domain, at_exit));
  std::erase_if(peaks, [](const Peak& peak) { return peak.bytes <= 0; });
  return peaks;
}

std::optional<std::vector<Peak>> PeakReader::read_if_changed(bool at_exit) {
  constexpr double kStepsPerDoubling = 32;
  const auto coarsely = [](int64_t bytes) {
    return std::llround(kStepsPerDoubling * std::log2(1 + std::max<int64_t>(bytes, 0)));
  };
  std::vector<int64_t> now{at_exit ? 1 : 0};
  for (const Domain domain : domains_with_peaks()) {
    const Anatomy anatomy = anatomy_of_peak(domain);
    const int64_t total = total_of(anatomy, at_exit);
    now.insert(now.end(), {coarsely(total), coarsely(anatomy.live), total >= anatomy.live ? 1 : 0,
                           coarsely(anatomy.model.weights),
                           anatomy.seen ? static_cast<int64_t>(anatomy.seen->pass.eval_mode) : -1,
                           anatomy.seen && context_.steps.taken > anatomy.steps_taken ? 1 : 0});
  }
  if (std::exchange(last_read_, now) == now) return std::nullopt;
  std::vector<Peak> peaks = read_all(at_exit);
  if (context_.code.is_behind()) last_read_.clear();
  return peaks;
}

bool PeakReader::explain(Finding& finding, const Peak& peak) const {
  if (is_explained_by_growth(context_.verdict(peak.domain).kept, peak.bytes)) return false;
  word_does_not_fit(finding, peak);
  return true;
}

Peak PeakReader::read_refusal(const Anatomy& anatomy, const Refusal& refusal) {
  const int64_t total =
      anatomy.domain.is_device() ? anatomy.live : std::max(context_.gauges.memory().resident, anatomy.live);
  return read(anatomy, total, refusal);
}

}  // namespace memvigil
