#include "detect/wait_reason.h"

#include <algorithm>
#include <initializer_list>
#include <optional>

#include "base/text.h"

namespace memvigil {
namespace {

using Words = std::initializer_list<std::string_view>;

bool mentions(std::string_view text, Words words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return contains(text, word); });
}

bool is_among(std::string_view text, Words words) { return std::ranges::count(words, text) > 0; }

// all_reduce, allreduce and ncclAllReduce come out alike.
std::string folded_name(std::string_view text) {
  std::string folded = lowercase(text);
  std::erase(folded, '_');
  return folded;
}

// `text` is a call, or a function's name with a bracket after it.
std::optional<Wait> reason_by_name(std::string_view text) {
  const std::string name = folded_name(text);
  if (mentions(name, {"allreduce(", "allgather(", "allgatherobject(", "reducescatter(", "alltoall(", "bcast(",
                      "ncclgroupend(", "ncclbroadcast(", "ncclsend(", "ncclrecv(", "mpibarrier(", ".barrier(",
                      "syncglobaldevices("})) {
    return Wait::kCollective;
  }
  return std::nullopt;
}

std::optional<Wait> reason_in_library(const Frame& frame, Wait kernel, WaitSetting setting) {
  const std::string& name = frame.function;
  if (is_among(name, {"init_process_group", "new_group", "_new_process_group_helper", "MPI_Init"}) ||
      frame.file.ends_with("/jax/_src/distributed.py")) {
    return Wait::kRendezvous;
  }
  if (frame.file.ends_with("/distributed_c10d.py") || name.starts_with("MPI_")) return Wait::kCollective;
  if (const auto reason = reason_by_name(cat('.', name, '('))) return reason;
  if (kernel == Wait::kRunning) return std::nullopt;
  if (frame.file.ends_with("/dataloader.py") && is_among(name, {"_get_data", "_shutdown_workers"}))
    return Wait::kLoader;
  if (is_among(name, {"accept", "serve_forever", "wait_for_termination", "block_thread"}))
    return Wait::kServing;
  if (is_among(name, {"cmdloop", "interact", "mainloop", "start_main_loop", "raw_input"}))
    return Wait::kInput;
  if (name == "join" || (name == "_shutdown" && frame.file.ends_with("/threading.py")) ||
      (name == "wait" && frame.file.ends_with("/subprocess.py"))) {
    return Wait::kJoin;
  }
  // A backward pass waits for its gradients to be reduced.
  const bool in_backward = name == "_engine_run_backward" || frame.file.ends_with("/parallel/distributed.py");
  if (setting.is_rank && in_backward && may_be_signal(kernel)) return Wait::kCollective;
  return std::nullopt;
}

// A loop such as `while not work.is_completed()` polls for the same thing that wait() blocks for.
std::optional<Wait> reason_by_loop(const PythonLoopIndex& index, int line, WaitSetting setting) {
  const auto loops = index.loops_around(line);
  if (loops.empty() || loops.front()->block != PythonLoopIndex::Block::kForever) return std::nullopt;
  const std::string& condition = loops.front()->code;
  if (setting.is_rank && contains(condition, ".is_completed(")) return Wait::kCollective;
  if (setting.on_gpu && contains(condition, ".query(")) return Wait::kDeviceSync;
  return std::nullopt;
}

// For the innermost Python frame, whose statement has called native code.
std::optional<Wait> reason_by_code(std::string_view code, Wait kernel, WaitSetting setting) {
  if (const auto reason = reason_by_name(code)) return reason;
  if (kernel != Wait::kRunning && !may_be_signal(kernel)) return std::nullopt;
  if (setting.is_rank && contains(code, ".wait(")) return Wait::kCollective;
  // To the kernel, a Python lock is a semaphore like any other.
  if (may_be_signal(kernel) && (code.starts_with("with ") || contains(code, ".acquire("))) return Wait::kLock;
  return std::nullopt;
}

std::optional<Wait> reason_in_python(const Stack& stack, Wait kernel, const LoopIndexes& indexes,
                                     WaitSetting setting) {
  const auto inner = std::ranges::find(stack, Language::kPython, &Frame::language);
  if (inner == stack.end()) return std::nullopt;
  if (inner->file.ends_with("/multiprocessing/synchronize.py")) {
    const bool is_lock = inner->function == "__enter__" && inner + 1 != stack.end() && inner[1].user;
    return is_lock && may_be_signal(kernel) ? std::optional(Wait::kLock) : std::nullopt;
  }
  if (is_in_signalling_module(*inner)) return std::nullopt;
  if (const auto index = indexes.find(inner->file); index != indexes.end()) {
    if (const auto reason = reason_by_loop(index->second, inner->line, setting)) return reason;
    const PythonLoopIndex::Statement* statement = index->second.statement_at(inner->line);
    if (const auto reason = reason_by_code(statement == nullptr ? "" : statement->code, kernel, setting))
      return reason;
  }
  return kernel == Wait::kRunning ? reason_by_name(cat('.', inner->function, '(')) : std::nullopt;
}

}  // namespace

Wait reason_for(Wait kernel, const Stack& stack, const LoopIndexes& indexes, WaitSetting setting) {
  if (kernel == Wait::kInput || kernel == Wait::kServing || kernel == Wait::kStopped) return kernel;
  // At a breakpoint in VS Code or PyCharm, whose debugger may lie anywhere and pass for the user's code.
  if (std::ranges::count(stack, "do_wait_suspend", &Frame::function) > 0) return Wait::kInput;
  // The hooks on the driver tell this one, and the stack only whether it is a collective's.
  if (kernel == Wait::kDeviceSync) {
    const Wait further = reason_for(Wait::kRunning, stack, indexes, setting);
    return is_for_ranks(further) ? further : kernel;
  }
  std::optional<Wait> reason;
  for (const Frame& frame : stack) {
    if (frame.user && frame.language == Language::kPython) break;
    // These two are made of other waits, further in.
    const auto here = reason_in_library(frame, kernel, setting);
    if (!reason || here == Wait::kRendezvous || here == Wait::kLoader) reason = here;
    if (frame.user) break;
  }
  return reason ? *reason : reason_in_python(stack, kernel, indexes, setting).value_or(kernel);
}

bool is_point_to_point(const Stack& stack) {
  return std::any_of(stack.begin(), std::ranges::find_if(stack, &Frame::user), [](const Frame& frame) {
    return is_among(frame.function, {"send", "recv", "ncclSend", "ncclRecv", "MPI_Send", "MPI_Recv"});
  });
}

bool is_in_signalling_module(const Frame& frame) {
  return mentions(frame.file, {"/threading.py", "/queue.py", "/queues.py", "/concurrent/futures/"});
}

bool names_side_work(std::string_view name) {
  const std::string lower = lowercase(name);
  const auto words = split(lower, "_: -");
  const auto has_any = [&](Words wanted) { return std::ranges::find_first_of(words, wanted) != words.end(); };
  return has_any(
             {"eval", "evaluate", "evaluation", "validate", "validation", "save", "checkpoint", "upload"}) &&
         !has_any({"train", "wait", "load"});
}

}  // namespace memvigil
