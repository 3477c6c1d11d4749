#include "monitors/leak/holder_prompter.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/files.h"
#include "base/text.h"
#include "holders/native_module.h"
#include "intake/java_events.h"
#include "intake/main_thread_errand.h"
#include "model/code_roles.h"
#include "monitors/leak/graph_probe.h"
#include "python/shield.h"
#include "runtime/process_state.h"
#include "stack/python_frames.h"

namespace memvigil {
namespace {

constexpr double kPromptInterval = 0.09;

constinit std::atomic<bool> search_goes_on = false;
constinit std::atomic<bool> prompt_is_queued = false;
constinit std::atomic<int> prompting_pid = 0;
constinit std::atomic<bool> interpreter_is_ending = false;

// Python frees its queue of pending calls at exit, without a lock. It clears its state's dict before that.
void end_prompts_with_the_interpreter() {
  using python::api;
  static constinit bool is_arranged = false;
  if (std::exchange(is_arranged, true)) return;
  python::Object capsule = api.PyCapsule_New(&is_arranged, nullptr, [](python::Object /*capsule*/) {
    interpreter_is_ending = true;
    for (int waits = 0; waits < 1000 && prompting_pid == getpid(); ++waits) usleep(1000);
  });
  python::Object state = api.PyInterpreterState_GetDict(api.PyInterpreterState_Main());
  if (capsule == nullptr || state == nullptr || api.PyDict_SetItemString(state, "memvigil", capsule) != 0)
    api.PyErr_Clear();
  api.Py_DecRef(capsule);
}

// Runs on Python's main thread, with the GIL.
int run_holder_search(void* /*unused*/) {
  using python::api;
  static constinit python::Object module = nullptr;
  // A late call runs within some object's __del__.
  if (interpreter_is_ending || Py_IsInitialized() == 0) return 0;
  if (module == nullptr) module = python::make_native_module();
  if (module == nullptr) return 0;
  end_prompts_with_the_interpreter();
  python::Object search = api.PySys_GetObject("_memvigil_search");
  python::Object result = search == nullptr ? python::none() : python::call_shielded(search, module);
  search_goes_on = api.PyObject_IsTrue(result) == 1;
  leave_errand(nullptr);
  prompt_is_queued = false;
  api.Py_DecRef(result);
  return 0;
}

// Before 3.13, a call that another thread has queued waits until the main thread next takes the GIL, which a
// busy loop never does. One that the main thread queues itself has the whole queue served at once.
bool overlooks_pending_calls() {
  const std::string_view version = Py_GetVersion();
  return std::ranges::any_of(std::array{"3.9.", "3.10.", "3.11.", "3.12."},
                             [&](const char* prefix) { return version.starts_with(prefix); });
}

void point_out_pending_calls() {
  if (prompt_is_queued && !interpreter_is_ending && Py_IsInitialized() != 0)
    Py_AddPendingCall([](void* /*unused*/) { return 0; }, nullptr);
}

// The other classes add no object.
bool may_have_holder(const Finding& finding) {
  return finding.kind == Kind::kLeak && finding.active && finding.leak_class != LeakClass::kFragmentation &&
         finding.leak_class != LeakClass::kCopyOnWrite && finding.leak_class != LeakClass::kLateTouch &&
         !finding.domain.counts_items();
}

bool makes_direct_buffers(const Stack& stack) {
  return std::ranges::any_of(stack, [](const Frame& frame) {
    return frame.language == Language::kJava && contains(frame.function, "DirectByteBuffer.<init>");
  });
}

// The last mention counts, and the command comes after the variable.
std::optional<int64_t> direct_memory_limit() {
  constexpr std::string_view kFlag = "-XX:MaxDirectMemorySize=";
  const char* options = std::getenv("JAVA_TOOL_OPTIONS");
  const std::string words =
      cat(options != nullptr ? options : "", ' ', read_file("/proc/self/cmdline").value_or(""), ' ');
  const size_t flag = words.rfind(kFlag);
  if (flag == std::string::npos) return std::nullopt;
  const std::string_view value = std::string_view(words).substr(flag + kFlag.size());
  const size_t digits = value.find_first_not_of("0123456789");
  const size_t power = std::string_view("kmgt").find(lowercase(value.substr(digits, 1))) + 1;
  return std::min<int64_t>(parse_integer(value.substr(0, digits)).value_or(0), INT64_MAX >> 10 * power)
         << 10 * power;
}

bool is_under_libtorch(const Stack& stack) {
  return std::ranges::any_of(
      stack, [](const Frame& frame) { return base_name(frame.module).starts_with("libtorch"); });
}

int64_t count_children(int pid) {
  return std::ssize(split(read_file(cat("/proc/", pid, "/task/", pid, "/children")).value_or(""), " "));
}

}  // namespace

HolderPrompter::HolderPrompter(MonitorContext& context, LiveGrowth& growth)
    : context_(context), growth_(growth) {
  search_goes_on = prompt_is_queued = false;  // they may be a parent's
  python::set_search_board(&board_);
}

void HolderPrompter::review() {
  for (auto& [id, holder] : board_.take_answers()) {
    const Finding* leak = context_.findings.find(id);
    if (leak == nullptr) continue;
    holder.leak_bytes = static_cast<int64_t>(leak->bytes);
    growth_.set_holder(*leak, holder);
  }
  look_for_native_graphs(false);
  name_direct_buffers();
  pointers_.review(leaks_without_holder());
  publish();
  prompt();
}

void HolderPrompter::conclude() {
  look_for_native_graphs(true);
  name_direct_buffers();
  pointers_.conclude(leaks_without_holder());
  publish();
}

// Only a collection tells those in use from garbage, and the JVM forces one at its limit for them.
void HolderPrompter::name_direct_buffers() {
  for (const Finding& leak : leaks_without_holder()) {
    if (!makes_direct_buffers(leak.stack)) continue;
    const int64_t limit = direct_memory_limit().value_or(java_heap_limit().value_or(0));
    const auto grown = static_cast<int64_t>(leak.bytes);
    growth_.set_holder(leak, {.form = Holder::Form::kDirectBuffers,
                              .holding = limit > 0 ? Holding::kBounded : Holding::kVariable,
                              .leak_bytes = grown,
                              .capacity = limit,
                              .bytes_to_come = std::max<int64_t>(limit - grown, 0)});
  }
}

// Copies, since a holder rewrites the store.
std::vector<Finding> HolderPrompter::leaks_without_holder() const {
  std::vector<Finding> leaks;
  std::ranges::copy_if(context_.findings.all(), std::back_inserter(leaks), [&](const Finding& finding) {
    return context_.settings.holders && may_have_holder(finding) && finding.holder.empty();
  });
  return leaks;
}

void HolderPrompter::look_for_native_graphs(bool at_once) {
  if (!context_.settings.holders || context_.steps.has_bindings || (!at_once && context_.now < graphs_due_))
    return;
  graphs_due_ = context_.now + std::clamp(context_.now / 16, 1.0, 60.0);
  for (const Finding& leak : leaks_without_holder()) {
    if (leak.bytes_per_step && is_under_libtorch(leak.stack) && keeps_autograd_graph(leak, context_)) {
      growth_.set_holder(leak, {.form = Holder::Form::kNativeGraph,
                                .kept = Holder::Kept::kGraphs,
                                .holding = Holding::kGraph,
                                .per_step = true});
    }
  }
}

void HolderPrompter::publish() {
  HolderBoard::Notice notice{context_.findings.revision(),
                             context_.identity.forked && context_.steps.taken == 0};
  for (const Finding& finding : context_.findings.all()) {
    if (!context_.settings.holders || !may_have_holder(finding)) continue;
    notice.leaks.push_back(
        {.id = finding.id,
         .domain = finding.domain,
         .bytes = finding.bytes,
         .bytes_per_step = finding.bytes_per_step.value_or(0),
         .bytes_per_second = finding.bytes_per_second.value_or(0),
         .has_holder = !finding.holder.empty(),
         .in_cache = finding.leak_class == LeakClass::kCache,
         .in_compiler = finding.stack.empty() || std::ranges::any_of(finding.stack, belongs_to_a_compiler),
         .periodic = !finding.phase.empty(),
         .owner = pointers_.owner_of(finding),
         .awaits_owner = pointers_.may_answer(finding)});
  }
  if (!std::ranges::all_of(notice.leaks, &HolderBoard::HeldLeak::has_holder)) board_.set_room(room());
  board_.publish(std::move(notice));
}

// Ranks and workers leak alike, so all may search at once. Together they take at most half of what is left.
int64_t HolderPrompter::room() {
  const Gauges& gauges = context_.gauges;
  if (context_.now >= count_due_) {
    count_due_ = context_.now + 5;
    const int64_t siblings = std::max<int64_t>(count_children(getppid()), 1);
    processes_in_job_ =
        std::max<int64_t>(siblings + count_children(getpid()) * siblings, gauges.tree().size());
    const auto listed = gauges.cgroups().empty()
                            ? std::nullopt
                            : read_file(gauges.cgroups().front().directory + "/cgroup.procs");
    processes_in_group_ = std::max<int64_t>(std::ranges::count(listed.value_or(""), '\n'), processes_in_job_);
  }
  int64_t least = INT64_MAX;
  const auto budgets = gauges.budgets().find(Domain::host());
  if (budgets == gauges.budgets().end()) return least;
  for (const Budget& budget : budgets->second) {
    const int64_t sharers = budget.sharers == Sharers::kProcess ? 1
                            : budget.sharers == Sharers::kJob   ? processes_in_job_
                                                                : processes_in_group_;
    least = std::min(least, budget.headroom() / (2 * sharers));
  }
  return least;
}

// One search at a time: Python's queue is short, and the job may need it.
void HolderPrompter::prompt() {
  if (Py_AddPendingCall == nullptr || prompt_is_queued || context_.now < prompt_due_) return;
  const auto notice = board_.notice();
  const bool findings_changed = std::exchange(prompted_revision_, notice->revision) != notice->revision;
  const bool has_leak_outside_steps =
      std::ranges::any_of(notice->leaks, [&](const HolderBoard::HeldLeak& leak) {
        return !leak.has_holder && (context_.steps.taken == 0 || leak.bytes_per_step == 0);
      });
  if (!has_leak_outside_steps || !(search_goes_on || findings_changed)) return;
  prompt_due_ = context_.now + kPromptInterval;
  prompting_pid = getpid();
  if (!interpreter_is_ending && Py_IsInitialized() != 0) {
    search_goes_on = prompt_is_queued = true;
    if (Py_AddPendingCall(run_holder_search, nullptr) != 0) prompt_is_queued = false;
    if (overlooks_pending_calls()) leave_errand(point_out_pending_calls);
  }
  prompting_pid = 0;
}

}  // namespace memvigil
