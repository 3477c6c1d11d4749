#include "alert/cures/leak_cures.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "model/code_roles.h"

namespace memvigil {
namespace leak_rows {
namespace {

using Form = Holder::Form;
using Kept = Holder::Kept;

std::string when(bool has_evidence, const auto&... sentence) { return has_evidence ? cat(sentence...) : ""; }

// For a row whose evidence is all in the holder.
template <auto Read>
auto of_holder(const LeakEvidence& evidence) {
  return evidence.holder ? Read(*evidence.holder) : decltype(Read(Holder()))();
}

bool has_users_line(const LeakEvidence& evidence) {
  return std::ranges::any_of(evidence.leak.stack, &Frame::user);
}

std::string detach(const Holder& holder) {
  // A library's list of its own objects is not the user's to detach.
  const bool is_out_of_reach = holder.in_library && holder.length > 0 && !holder.item_noun.empty() &&
                               std::isupper(static_cast<unsigned char>(holder.item_noun[0])) != 0;
  return when((holder.kept == Kept::kGraphs || holder.holding == Holding::kGraph) && !is_out_of_reach,
              holder.per_step ? "" : "unless a backward pass is still to use it, ",
              "keep .item() or .detach() of the tensor",
              holder.form == Form::kNativeGraph
                  ? "; if this line only evaluates, put it under a torch::NoGradGuard"
                  : "");
}

bool keeps_views(const Holder& holder) { return holder.kept == Kept::kViews; }

bool keeps_exceptions(const Holder& holder) {
  return holder.noun == "exception" || holder.item_noun == "exception";
}

std::string lower_capacity(const Holder& holder) {
  return when(!holder.capacity_name.empty(), "if that does not fit, lower its ", holder.capacity_name);
}

std::string reset_metric(const Holder& holder) {
  return when(!holder.resetter.empty(), "reset `", holder.resetter,
              "` after each epoch; if one epoch does not fit, use a form of it that keeps only totals");
}

std::string clear_function_cache(const Holder& holder) {
  return when(holder.noun == kFunctionCacheNoun, holder.in_library ? "" : "give the cache a maxsize, or ",
              "call its cache_clear() from time to time");
}

bool gains_hooks(const Holder& holder) {
  return holder.noun == "OrderedDict" && holder.path.ends_with("_hooks") && holder.item_rate > 0;
}

bool is_cycle(const Holder& holder) { return holder.noun == "itertools.cycle"; }

bool is_pyplots_table(const Holder& holder) { return holder.in_library && holder.path.ends_with("Gcf.figs"); }

bool is_being_gathered(const Holder& holder) {
  return holder.form == Form::kNamelessList && !holder.is_guess();
}

bool is_users_chain(const Holder& holder) { return holder.form == Form::kChain && !holder.in_library; }

std::string clear_variable(const Holder& holder) {
  constexpr std::array kBuffers{"str", "bytes", "bytearray", "tensor", "array"};
  const bool is_users = !holder.in_library && holder.rival.empty();
  const bool can_be_cleared = holder.length > 0 || std::ranges::count(kBuffers, holder.noun) > 0;
  return when(
      holder.form == Form::kVariable && is_users && can_be_cleared && holder.capacity == 0, "clear `",
      holder.path, "` once it is used, ",
      holder.noun == "list" ? "keep a summary, or use collections.deque(maxlen=N)" : "or bound its size");
}

bool is_garbage(const Holder& holder) { return holder.form == Form::kGarbage; }

bool has_form(const LeakEvidence& evidence, std::initializer_list<Form> forms) {
  return evidence.holder && std::ranges::count(forms, evidence.holder->form) > 0;
}

// The user's own C or C++ asks for the memory, and no library on its behalf.
bool allocates_natively(const LeakEvidence& evidence) {
  const auto blame = blame_of(evidence.leak.stack);
  const Frame* call = library_of(evidence.leak.stack);
  return blame && blame->user && blame->language == Language::kNative &&
         (call == nullptr || call->module == blame->module) && evidence.leak.leak_class == LeakClass::kHeap;
}

bool loses_references(const LeakEvidence& evidence) {
  const auto blame = blame_of(evidence.leak.stack);
  return evidence.holder && evidence.holder->form == Form::kLost && evidence.holder->are_objects && blame &&
         blame->user && blame->language == Language::kNative;
}

std::string free_lost_blocks(const LeakEvidence& evidence) {
  if (!has_form(evidence, {Form::kLost}) || !allocates_natively(evidence)) return "";
  if (blame_of(evidence.leak.stack).value_or(Frame()).file.ends_with(".c"))
    return "free it on every path, or the structure that owns it";
  return "delete or free it, or the object that owns it. An owner that is deleted through its base class "
         "needs a virtual destructor";
}

bool loses_own_cycles(const LeakEvidence& evidence) {
  return has_form(evidence, {Form::kLostCycle}) && allocates_natively(evidence);
}

std::string bound_container(const LeakEvidence& evidence) {
  if (!evidence.holder || !has_form(evidence, {Form::kGlobal, Form::kThreadLocal, Form::kStack}) ||
      evidence.holder->in_library || !allocates_natively(evidence))
    return "";
  const std::string& symbol = evidence.holder->path;
  return cat("erase old entries from the container that keeps what this line allocates",
             symbol.empty() ? "" : cat(", in `", symbol, '`'), ", or bound its size");
}

std::string another_version(const LeakEvidence& evidence) {
  const Frame* call = library_of(evidence.leak.stack);
  const auto blame = blame_of(evidence.leak.stack);
  if (!has_form(evidence, {Form::kLost, Form::kLostCycle}) || call == nullptr || !blame ||
      call->package.empty() || call->package == kPythonPackage ||
      (call->module == blame->module && !call->module.empty()))
    return "";
  return cat(blame->language == Language::kNative
                 ? "free what this call returns, as its library asks; if it returns nothing to free, "
                 : "",
             "try another version of ", call->package, ": its native code loses this memory");
}

bool profiles(const LeakEvidence& evidence) {
  const auto is_profilers = [](std::string_view name) {
    return contains(name, "torch::profiler::") || contains(name, "autograd::profiler::");
  };
  if (evidence.holder && !has_form(evidence, {Form::kGlobal, Form::kThreadLocal, Form::kStack})) return false;
  return (evidence.holder && is_profilers(evidence.holder->path)) ||
         std::ranges::any_of(evidence.leak.stack, is_profilers, &Frame::function);
}

bool compiles(const LeakEvidence& evidence) { return evidence.leak.leak_class == LeakClass::kCache; }

// Under jit, the outermost of JAX's frames is the call of the jitted function.
bool compiles_eager_control_flow(const LeakEvidence& evidence) {
  bool is_eager = false;
  for (const Frame& frame : evidence.leak.stack) {
    if (contains(frame.file, "/jax/_src/") && !frame.file.ends_with("/traceback_util.py"))
      is_eager = contains(frame.file, "/lax/control_flow/");
  }
  return is_eager && compiles(evidence);
}

std::string pad_shapes(const Holder& holder) {
  return when(holder.form == Form::kCompileCache && !holder.path.empty(),
              "pad inputs to a few fixed shapes; if they are so already, pass what varies to `", holder.path,
              "` as an array, and not as a static argument");
}

bool caches_attention_plans(const LeakEvidence& evidence) {
  return evidence.leak.domain == Domain::host() &&
         std::ranges::any_of(evidence.leak.stack,
                             [](const Frame& frame) { return contains(frame.function, "run_cudnn_SDP_"); });
}

bool maps_itself(const LeakEvidence& evidence) {
  const auto calls_mmap = [](const Frame& frame) {
    return base_name(frame.module).starts_with("mmap.") || contains(frame.function, "mmap_object") ||
           contains(frame.source, "mmap(");
  };
  const Stack& stack = evidence.leak.stack;
  return evidence.leak.leak_class == LeakClass::kMapping && has_users_line(evidence) &&
         (stack.front().user || std::ranges::any_of(stack, calls_mmap));
}

bool calls_c_itself(const LeakEvidence& evidence) {
  const Stack& stack = evidence.leak.stack;
  const auto caller = std::ranges::find(stack, Language::kPython, &Frame::language);
  return evidence.leak.leak_class == LeakClass::kHeap &&
         (!evidence.holder || has_form(evidence, {Form::kLost, Form::kLostCycle, Form::kGlobal})) &&
         caller != stack.end() && caller->user &&
         std::ranges::count(stack.begin(), caller, "ffi_call", &Frame::function) > 0;
}

bool fragments_glibc(const LeakEvidence& evidence) {
  return evidence.leak.leak_class == LeakClass::kFragmentation && evidence.leak.domain == Domain::host() &&
         evidence.glibc_allocator;
}

bool fills_buffer(const LeakEvidence& evidence) {
  return evidence.leak.leak_class == LeakClass::kLateTouch && has_users_line(evidence);
}

bool copies_pythons_pages(const LeakEvidence& evidence) {
  return evidence.leak.leak_class == LeakClass::kCopyOnWrite &&
         std::ranges::count(evidence.leak.stack, Language::kPython, &Frame::language) > 0;
}

bool keeps_workers_tensors(const LeakEvidence& evidence) {
  return evidence.leak.domain == Domain::descriptors() &&
         std::ranges::any_of(evidence.leak.stack, [](const Frame& frame) {
           return frame.file.ends_with("/torch/multiprocessing/reductions.py");
         });
}

bool opens_descriptors(const LeakEvidence& evidence) {
  return evidence.leak.domain == Domain::descriptors() && has_users_line(evidence) &&
         !evidence.leak.bound_bytes;
}

bool starts_threads(const LeakEvidence& evidence) {
  return evidence.leak.domain == Domain::threads() && has_users_line(evidence);
}

constexpr auto kRows = std::to_array<Cure<LeakEvidence>>({
    {.name = "detach",
     .needs = "The holder keeps autograd graphs",
     .gist = "keep .item() or .detach() of the tensor",
     .advise = of_holder<detach>},
    {.name = "copy_views",
     .needs = "It keeps small views of large storages",
     .gist = "keep a copy of the slice (.clone() or .copy()), so that the rest can be freed",
     .applies = of_holder<keeps_views>},
    {.name = "drop_tracebacks",
     .needs = "It keeps exceptions",
     .gist = "keep str(error) or error.with_traceback(None): a traceback keeps the variables of its frames",
     .applies = of_holder<keeps_exceptions>},
    {.name = "lower_capacity",
     .needs = "It has a `maxlen`, a `capacity` or the like",
     .gist = "if that does not fit, lower it",
     .advise = of_holder<lower_capacity>},
    {.name = "reset_metric",
     .needs = "It is the state of a metric",
     .gist = "reset it after each epoch; if one epoch does not fit, keep only totals",
     .advise = of_holder<reset_metric>},
    {.name = "clear_function_cache",
     .needs = "It is an `lru_cache` with no bound",
     .gist = "give it a maxsize, or call its cache_clear()",
     .advise = of_holder<clear_function_cache>},
    {.name = "remove_hooks",
     .needs = "It is a table of PyTorch's hooks that gains entries",
     .gist = "register the hook once, or call remove() on its handle",
     .applies = of_holder<gains_hooks>},
    {.name = "replace_cycle",
     .needs = "It is an `itertools.cycle`",
     .gist = "itertools.cycle() keeps every item: use `while True: yield from loader` in a generator",
     .applies = of_holder<is_cycle>},
    {.name = "close_figures",
     .needs = "It is pyplot's table of open figures",
     .gist = "call plt.close(figure) once it is saved",
     .applies = of_holder<is_pyplots_table>},
    {.name = "stream_items",
     .needs = "It is a growing list that has no name",
     .gist = "if your code is building it, and all will not fit, use each item as a generator makes it",
     .applies = of_holder<is_being_gathered>},
    {.name = "unlink_chain",
     .needs = "It is a chain of objects, in a variable of yours",
     .gist = "drop the link to older objects, or make it a weakref",
     .applies = of_holder<is_users_chain>},
    {.name = "clear_variable",
     .needs = "It is a container or buffer of your own",
     .gist = "clear it once it is used, or bound its size",
     .advise = of_holder<clear_variable>},
    {.name = "collect_cycles",
     .needs = "Unreachable cycles keep the memory, and a collection would free them",
     .gist = "call gc.collect() every few steps",
     .applies = of_holder<is_garbage>},
    {.name = "jit_control_flow",
     .needs = "JAX compiles for `lax.cond`, `lax.scan` or the like, outside `jit`",
     .gist = "put what this line calls under one jax.jit, made before the loop: outside it, lax.cond and its "
             "like "
             "compile anew for each new closure",
     .applies = compiles_eager_control_flow},
    {.name = "pad_shapes",
     .needs = "One jitted function gains executables",
     .gist = "pad inputs to a few fixed shapes; if they are so already, make static arguments arrays",
     .advise = of_holder<pad_shapes>},
    {.name = "compile_once",
     .needs = "A compiler's memory or its executables grow, for no one function",
     .gist =
         "compile each function once, before the loop; if it is so already, pad inputs to a few fixed shapes",
     .applies = compiles},
    {.name = "fewer_attention_shapes",
     .needs = "PyTorch keeps a cuDNN graph for each shape of attention",
     .gist = "pad each batch's length to a multiple of 64, or set TORCH_CUDNN_SDPA_DEPRIORITIZED=1: PyTorch "
             "keeps a cuDNN graph for each shape of attention",
     .applies = caches_attention_plans,
     .untried = "a real GPU"},
    {.name = "unmap",
     .needs = "Your line makes mappings that stay",
     .gist = "close or munmap each mapping when it is done with",
     .applies = maps_itself},
    {.name = "release_reference",
     .needs = "Your own C or C++ makes Python objects, and no pointer to them is left",
     .gist = "a Py_DECREF is missing, for this object or for one that contains it",
     .applies = loses_references},
    {.name = "free_handles",
     .needs = "Your line calls a C library through ctypes or cffi, and no variable is named",
     .gist = "if this call returns a handle or a pointer, pass each to the library's close or free function",
     .applies = calls_c_itself},
    {.name = "free_lost_blocks",
     .needs = "Your own C or C++ allocates it, and no pointer to it is left",
     .gist = "delete or free it, or what owns it",
     .advise = free_lost_blocks},
    {.name = "break_cycle",
     .needs = "Likewise, but lost blocks point at each other",
     .gist = "if std::shared_ptr makes the cycle, make one of its links a std::weak_ptr; otherwise delete "
             "the whole structure",
     .applies = loses_own_cycles},
    {.name = "bound_container",
     .needs = "Your own C or C++ allocates it, and a variable of yours leads to it",
     .gist = "erase old entries from the container, or bound its size",
     .advise = bound_container},
    {.name = "another_version",
     .needs = "A library allocates it, and no pointer to it is left",
     .gist = "try another version of that library",
     .advise = another_version},
    {.name = "end_profiler",
     .needs = "PyTorch's profiler allocates or keeps it",
     .gist = "give torch.profiler.profile() a schedule that ends, or keep it around a few steps: it keeps an "
             "event for each operator",
     .applies = profiles},
    {.name = "use_tcmalloc",
     .needs = "Live bytes are flat, and glibc's heap gains holes",
     .gist = "memvigil run --allocator tcmalloc; if it still grows, copy small results out of large "
             "temporary buffers",
     .applies = fragments_glibc},
    {.name = "shrink_buffer",
     .needs = "A buffer from your line takes memory as it is written",
     .gist = "if that does not fit, make the buffer that this line allocates smaller",
     .applies = fills_buffer},
    {.name = "share_arrays",
     .needs = "A forked child copies pages that Python allocated",
     .gist =
         "if the child only reads the data, keep it in NumPy, Arrow or tensor arrays, not in lists and dicts",
     .applies = copies_pythons_pages},
    {.name = "clone_batches",
     .needs = "Descriptors stay that came with tensors from another process",
     .gist = "keep tensor.clone(): a tensor from a loader worker holds a descriptor while it is kept",
     .applies = keeps_workers_tensors},
    {.name = "close_descriptors",
     .needs = "Other descriptors from your line stay open",
     .gist = "close each, or what owns it, when it is done with; a higher `ulimit -n` only puts off the end",
     .applies = opens_descriptors},
    {.name = "reuse_threads",
     .needs = "Threads from your line do not end",
     .gist = "make what this line starts once and use it again, or shut each down when it is done with",
     .applies = starts_threads},
});

}  // namespace
}  // namespace leak_rows

std::span<const Cure<LeakEvidence>> leak_cures() { return leak_rows::kRows; }

}  // namespace memvigil
