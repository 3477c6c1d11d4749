#include "holders/python_roots.h"

#include <algorithm>
#include <bit>

#include "base/files.h"

namespace memvigil::python {
namespace {

using offset::kLinksBytes;
using offset::kPreviousLink;

constexpr int kGenerations = 3;

// The low bits of links, and of a frame's references from 3.14 on, are tags.
char* untagged(uintptr_t bits) { return std::bit_cast<char*>(bits & ~uintptr_t{3}); }

size_t basic_size(Object type) { return member<size_t>(type, offset::kTypeBasicSize); }

size_t first_variable_offset() {
  return api.layout->frame_variables != 0 ? api.layout->frame_variables : basic_size(api.PyFrame_Type) - 8;
}

// From 3.12 on, a call from native code puts a frame with no function in the chain.
bool is_shim(const void* frame) {
  return api.layout->minor >= 12 && field<char>(frame, api.layout->frame_entry) >= 3;
}

void* innermost_frame(void* thread) {
  void* frame = field(thread, api.layout->thread_frame);
  return frame == nullptr || api.layout->cframe_frame < 0 ? frame : field(frame, api.layout->cframe_frame);
}

char* generation_head(int generation) { return api.generations + offset::kGenerationBytes * generation; }

}  // namespace

Variables Variables::of_generator(Object generator, std::vector<Object>& scratch) {
  if (api.layout->minor <= 10) return Variables(member(generator, offset::kGeneratorFrameBefore311));
  const Variables variables(static_cast<char*>(generator) + basic_size(type_of(generator)) -
                            first_variable_offset());
  // A cleared frame still points to its code, but no longer shows it to the collector.
  list_referents(generator, scratch);
  return std::ranges::count(scratch, variables.code()) > 0 ? variables : Variables(nullptr);
}

Object Variables::code() const { return untagged(field<uintptr_t>(frame_, api.layout->frame_code)); }

Object Variables::code_member(size_t at) const { return field(code(), static_cast<ptrdiff_t>(at)); }

std::string Variables::file() const { return text_of(code_member(api.layout->code_file)); }
std::string Variables::function() const { return text_of(code_member(api.layout->code_name)); }

Object Variables::globals() const { return field(frame_, api.layout->frame_globals); }

size_t Variables::size() const {
  const auto names = [&](size_t before_file) {
    return length_of(code_member(api.layout->code_file - before_file), Role::kTuple);
  };
  const auto [plain, cells, free] = offset::kCodeNamesBefore311;
  return api.layout->minor >= 11 ? names(offset::kCodeNames) : names(plain) + names(cells) + names(free);
}

Object Variables::name(size_t slot) const {
  if (api.layout->minor >= 11)
    return Slots(code_member(api.layout->code_file - offset::kCodeNames), Role::kTuple)[slot];
  for (const size_t before_file : offset::kCodeNamesBefore311) {
    const Slots names(code_member(api.layout->code_file - before_file), Role::kTuple);
    if (slot < names.size()) return names[slot];
    slot -= names.size();
  }
  return nullptr;
}

Object Variables::operator[](size_t slot) const {
  if (slot >= size()) return nullptr;
  const auto bits = field<uintptr_t>(frame_, static_cast<ptrdiff_t>(first_variable_offset() + 8 * slot));
  Object value = (bits & 2) != 0 ? nullptr : untagged(bits);  // a small integer, in place
  const bool is_cell = value != nullptr && type_of(value) == api.PyCell_Type;
  return is_cell ? member(value, offset::kCellContent) : value;
}

std::vector<void*> list_running_frames() {
  constexpr size_t kMostThreads = 1 << 15, kMostFrames = 8192, kMostLinks = 50'000;
  constexpr size_t kKeptAtEachEnd = 128, kDeepest = 16384;
  std::vector<void*> frames;
  if (!api.has_sound_frames) return frames;
  void* caller = api.PyThreadState_Get();
  std::vector<void*> threads;
  for (void* thread = api.PyInterpreterState_ThreadHead(api.PyInterpreterState_Main());
       thread != nullptr && threads.size() < kMostThreads; thread = api.PyThreadState_Next(thread)) {
    if (thread != caller) threads.push_back(thread);
  }
  threads.push_back(caller);
  std::vector<void*> stack;
  for (size_t links = 0; !threads.empty() && frames.size() < kMostFrames && links < kMostLinks;
       threads.pop_back()) {
    stack.clear();
    for (void* frame = innermost_frame(threads.back()); frame != nullptr && stack.size() < kDeepest;
         frame = field(frame, api.layout->frame_back), ++links) {
      if (!is_shim(frame) && type_of(Variables(frame).code()) == api.PyCode_Type) stack.push_back(frame);
    }
    if (stack.size() > 2 * kKeptAtEachEnd)
      stack.erase(stack.begin() + kKeptAtEachEnd, stack.end() - kKeptAtEachEnd);
    frames.insert(frames.end(), stack.rbegin(), stack.rend());
  }
  return frames;
}

// A freed object has left its list, so its neighbours no longer point to it.
bool CollectorScan::is_alive(Sighting sighting) {
  char* links = static_cast<char*>(sighting.object) - kLinksBytes;
  struct {
    uintptr_t next, previous;
    uint32_t references, flags;
    Object type;
  } own{};
  uintptr_t before_next = 0, after_previous = 0;
  return copy_safely(&own, links, sizeof own) && own.type == sighting.type && own.references != 0 &&
         copy_safely(&before_next, untagged(own.next) + kPreviousLink, 8) && untagged(before_next) == links &&
         copy_safely(&after_previous, untagged(own.previous), 8) && untagged(after_previous) == links;
}

void CollectorScan::resume() {
  if (last_.object == nullptr || is_alive(last_)) return;
  last_ = {};
  ++generation_;
}

// The last object may since have moved to a list whose head is unknown here, as by gc.freeze(). So a class is
// only compared, and never read.
bool CollectorScan::advance(const std::unordered_set<Object>& classes, std::vector<Sighting>& found) {
  constexpr size_t kBatch = 4096, kMostSeen = 2'000'000;
  if (api.generations == nullptr || generation_ >= kGenerations || seen_ >= kMostSeen) return false;
  char* links =
      last_.object == nullptr ? generation_head(generation_) : static_cast<char*>(last_.object) - kLinksBytes;
  for (size_t count = 0; count < kBatch; ++count, ++seen_) {
    links = untagged(field<uintptr_t>(links, kPreviousLink));
    if (links >= generation_head(0) && links <= generation_head(kGenerations) + 8) {
      last_ = {};
      ++generation_;
      break;
    }
    last_ = {links + kLinksBytes, type_of(links + kLinksBytes)};
    if (last_.type == api.PyGen_Type || last_.type == api.PyList_Type || classes.contains(last_.type))
      found.push_back(last_);
  }
  return true;
}

}  // namespace memvigil::python
