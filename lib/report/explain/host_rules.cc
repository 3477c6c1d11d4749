// Requests for host memory that were refused.
#include <array>

#include "base/text.h"
#include "base/units.h"
#include "report/explain/failure.h"
#include "report/explain/fields.h"

namespace memvigil {
namespace {

Failure host_refusal(std::string_view whose) {
  return {
      .message = cat("host memory ran out in ", whose),
      .advice = {"lower the batch size or the number of loader workers, or raise the memory limit (see also "
                 "`ulimit -v`)",
                 std::string(kWatchAdvice)}};
}

// A traceback quotes source lines, and those may name the errors that they handle.
bool is_source_code(std::string_view line) {
  return contains(line, "except ") || contains(line, "raise ") || contains(line, "catch (") ||
         contains(line, "catch(") || contains(line, "throw ") || contains(line, "throw(");
}

std::optional<Failure> tcmalloc_large_alloc(std::string_view line) {
  const auto bytes = size_after(line, "large alloc ");
  if (!bytes) return std::nullopt;
  if (contains(line, "== (nil)") || contains(line, "== 0x0 ") || contains(line, "== 0 ")) {
    return with_request(host_refusal("tcmalloc"), bytes);
  }
  const bool absurd = *bytes >= uint64_t{100} * kGiB;
  return with_request(
      {.message = "tcmalloc noted a large allocation",
       .notes = {{"why", "tcmalloc prints this above 1 GiB; the request was granted"}},
       .advice = {"if the size is expected, raise TCMALLOC_LARGE_ALLOC_REPORT_THRESHOLD (bytes)"},
       .harmless = !absurd},
      bytes);
}

std::optional<Failure> tcmalloc_failed(std::string_view line) {
  return with_request(host_refusal("tcmalloc"), size_after(line, "allocation failed "));
}

std::optional<Failure> bad_alloc(std::string_view line) {
  if (is_source_code(line)) return std::nullopt;
  return Failure{
      .message = "C++ code could not get host memory (std::bad_alloc)",
      .notes = {{"why",
                 "either memory was used up, or one request was absurd; the exception does not say which"}},
      .advice = {
          "`memvigil run -- COMMAND` prints the size and the stack of the request",
          "if it comes at an import or a first call, check for libraries built with different C++ ABIs"}};
}

std::optional<Failure> torch_cpu(std::string_view line) {
  const bool exact = contains(line, " bytes");
  return with_request(host_refusal("PyTorch"), size_after(line, "you tried to allocate "),
                      exact ? Precision::kExact : Precision::kRounded);
}

std::optional<Failure> numpy_array(std::string_view line) {
  Failure failure =
      with_request(host_refusal("NumPy"), size_after(line, "Unable to allocate "), Precision::kRounded);
  const std::string shape = text_between(line, "with shape (", ")");
  const auto type = split(text_after(line, "data type ").substr(0, 40), " ");
  failure.notes.push_back(
      {"for", cat("an array of shape (", shape, ')', type.empty() ? "" : cat(", ", type[0]))});
  const auto sides = split(shape, ",");
  if (sides.size() >= 2 && sides[0] == sides[1] && parse_integer(sides[0]) >= 4096) {
    failure.advice.front() =
        "check for an accidental broadcast, such as [N, 1] with [N], or build a pairwise matrix in chunks";
  }
  return failure;
}

std::optional<Failure> rust_alloc(std::string_view line) {
  if (!contains(line, " bytes failed")) return std::nullopt;
  return with_request(host_refusal("Rust code"), size_after(line, "memory allocation of "));
}

std::optional<Failure> python_memory_error(std::string_view line) {
  const bool raised = line.ends_with("MemoryError") || contains(line, "MemoryError: ");
  if (!raised || contains(line, "OfMemoryError") || is_source_code(line)) return std::nullopt;
  return host_refusal("Python (MemoryError)");
}

std::optional<Failure> errno_twelve(std::string_view /*line*/) {
  return Failure{.message = "the system refused memory (ENOMEM)",
                 .notes = {{"why", "often a fork of a large process, as when loader workers start"}},
                 .advice = {"use fewer workers, or start them once with persistent_workers=True",
                            "with many mapped files or shared tensors, raise vm.max_map_count",
                            std::string(kWatchAdvice)}};
}

std::optional<Failure> java_off_heap(std::string_view line) {
  Failure failure{
      .message = "off-heap memory ran out in the JVM",
      .advice = {"close arrays or use workspaces: the collector does not feel off-heap memory",
                 "raise -Dorg.bytedeco.javacpp.maxbytes and maxphysicalbytes, if the machine has room",
                 std::string(kWatchAdvice)}};
  if (const auto limit = size_after(line, "maxPhysicalBytes (")) {
    failure.notes.push_back({"limit", cat("maxPhysicalBytes is ", format_size(*limit))});
  }
  const auto bytes = size_after(line, "[HOST] memory: ");
  return with_request(failure, bytes ? bytes : size_before(line, " from HOST memory"));
}

std::optional<Failure> java_heap(std::string_view line) {
  const std::string_view reason = trim(text_after(line, "OutOfMemoryError: ").substr(0, 120));
  const bool heap = contains(reason, "heap space") || contains(reason, "GC overhead");
  return Failure{
      .message = cat("the JVM ran out of memory (", reason, ')'),
      .advice = {heap ? "raise -Xmx, or run with -XX:+HeapDumpOnOutOfMemoryError to see what fills the heap"
                      : std::string(kWatchAdvice)}};
}

Failure shared_memory_full(std::string_view message) {
  return {
      .message = std::string(message),
      .notes = {{"why", "loader workers pass batches through /dev/shm, which Docker limits to 64 MiB"}},
      .advice = {"docker run --shm-size=8g; on Kubernetes, mount an emptyDir with medium: Memory at /dev/shm",
                 "lower num_workers or prefetch_factor",
                 "if it came late, batches are being kept: store batch.clone(), which is not shared"}};
}

std::optional<Failure> worker_bus_error(std::string_view /*line*/) {
  return shared_memory_full("a loader worker got a bus error: shared memory probably ran out");
}

std::optional<Failure> shared_file_refused(std::string_view line) {
  if (!contains(line, "</torch_")) return std::nullopt;
  if (contains(line, "Too many open files") || contains(line, "unable to mmap")) {
    return Failure{
        .message = "PyTorch could not open or map one more shared tensor",
        .notes = {{"why",
                   "each tensor from a loader worker holds a descriptor and a mapping while it lives"}},
        .advice = {"if batches are kept, store batch.clone() and drop the original",
                   "raise `ulimit -n` and vm.max_map_count"}};
  }
  if (contains(line, "Permission denied") || contains(line, "No such file") || contains(line, "Read-only"))
    return std::nullopt;
  return shared_memory_full("shared memory ran out in PyTorch");
}

constexpr std::array kHostRules{
    Rule{"tcmalloc: large alloc ", Subject::kLargeAlloc, tcmalloc_large_alloc},
    Rule{"tcmalloc: allocation failed ", Subject::kLargeAlloc, tcmalloc_failed},
    Rule{"std::bad_alloc", Subject::kBadAlloc, bad_alloc},
    Rule{"std::bad_array_new_length", Subject::kBadAlloc, bad_alloc},
    Rule{"you tried to allocate ", Subject::kHostRequest, torch_cpu},
    Rule{"for an array with shape (", Subject::kHostRequest, numpy_array},
    Rule{"memory allocation of ", Subject::kHostRequest, rust_alloc},
    Rule{"Unexpected bus error encountered in worker", Subject::kSharedMemory, worker_bus_error},
    Rule{"is killed by signal: Bus error", Subject::kSharedMemory, worker_bus_error},
    Rule{"unable to write to file <", Subject::kSharedMemory, shared_file_refused},
    Rule{"unable to allocate shared memory", Subject::kSharedMemory, shared_file_refused},
    Rule{"unable to resize file <", Subject::kSharedMemory, shared_file_refused},
    Rule{"unable to open shared memory object <", Subject::kSharedMemory, shared_file_refused},
    Rule{"unable to mmap ", Subject::kSharedMemory, shared_file_refused},
    Rule{"Physical memory usage is too high", Subject::kJavaOffHeap, java_off_heap},
    Rule{"OutOfMemoryError: Cannot allocate new ", Subject::kJavaOffHeap, java_off_heap},
    Rule{"Can't allocate [HOST] memory", Subject::kJavaOffHeap, java_off_heap},
    Rule{"[HOST] allocation failed", Subject::kJavaOffHeap, java_off_heap},
    Rule{" from HOST memory", Subject::kJavaOffHeap, java_off_heap},
    Rule{"java.lang.OutOfMemoryError: ", Subject::kJavaHeap, java_heap},
    Rule{"MemoryError", Subject::kPythonMemory, python_memory_error},
    Rule{"Cannot allocate memory", Subject::kFork, errno_twelve},
};

}  // namespace

std::span<const Rule> host_rules() { return kHostRules; }

}  // namespace memvigil
