#include "stack/ownership.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <initializer_list>

#include "base/text.h"
#include "model/code_roles.h"
#include "stack/listed_places.h"
#include "stack/python_program.h"

namespace memvigil {
namespace {

using Patterns = std::initializer_list<std::string_view>;

bool has_any(std::string_view text, Patterns parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

constinit std::atomic<const PythonProgram*> started_program = nullptr;

bool is_installed_python(std::string_view path) {
  return has_any(path, {"/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3",
                        "/python/memvigil/", "/torchinductor_"});
}

// Some pools start their workers with `python -m`, and that package is then only the pool's.
bool starts_a_pools_worker(const PythonPlace& place) {
  return place.function == "_bootstrap" && place.file.ends_with("/process.py") &&
         started_program.load()->pid == getpid();
}

bool is_of_jdk(const PythonFrame& frame) {
  return starts_with_any(frame.place->file,
                         {"java/", "javax/", "jdk/", "sun/", "com/sun/", "scala/", "kotlin/"});
}

// "com/acme/" of "com/acme/data/Loader.java".
std::string_view java_vendor(std::string_view path) {
  const size_t first = path.find('/');
  const size_t second = path.find('/', first + 1);
  return path.substr(0, (second != std::string_view::npos ? second : first) + 1);
}

// A jar does not say whose it is, so the job's own code is that of whoever began the thread's work.
Claim claim_on_java(const PythonTrace& trace, size_t index) {
  const PythonPlace& place = *trace[index].place;
  if (place.line == 0 || is_of_jdk(trace[index])) return Claim::kNone;
  if (is_listed_as_mine(place.file)) return Claim::kOwn;
  const auto outermost = std::find_if_not(trace.rbegin(), trace.rend(), is_of_jdk);
  return java_vendor(outermost->place->file) == java_vendor(place.file) ? Claim::kStarted : Claim::kNone;
}

// A lib/ beside conda-meta/ belongs to a conda environment, and one beside bin/python3 to a Python.
bool is_in_environment(const std::string& path) {
  const size_t lib = path.rfind("/lib/");
  if (lib == std::string::npos) return false;
  const std::string prefix = path.substr(0, lib);
  return access(cat(prefix, "/conda-meta").c_str(), F_OK) == 0 ||
         access(cat(prefix, "/bin/python3").c_str(), F_OK) == 0;
}

}  // namespace

void learn_python_program(std::span<char*> words, int pid) {
  if (python_interpreter_address() != 0)
    started_program = new PythonProgram(read_python_program({words.begin(), words.end()}, pid));
}

Claim claim_on_installed(std::string_view path) {
  if (is_listed_as_mine(path)) return Claim::kOwn;
  const PythonProgram* program = started_program.load(std::memory_order_acquire);
  const auto holds_it = [&](const std::string& package) { return is_in_package(path, package); };
  return program != nullptr && std::ranges::any_of(program->packages, holds_it) ? Claim::kStarted
                                                                                : Claim::kNone;
}

Claim claim_on(const PythonTrace& trace, size_t index) {
  if (trace[index].place->is_java) return claim_on_java(trace, index);
  const std::string& file = trace[index].place->file;
  if (const std::string_view installed = path_among_packages(file); !installed.empty())
    return claim_on_installed(installed);
  const PythonProgram* program = started_program.load(std::memory_order_acquire);
  if (file.empty() || (program != nullptr && base_name(file) == program->launcher)) return Claim::kNone;
  // "<string>" is the program under `python -c`, and otherwise generated code such as a dataclass's.
  const bool is_own = file.starts_with('<')
                          ? starts_with_any(file, {"<stdin", "<ipython-input", "<python-input"}) ||
                                (file == "<string>" && trace.back().place->file == file)
                          : !is_installed_python(file);
  return is_own ? Claim::kOwn : Claim::kNone;
}

ClaimedFrame strongest_claim(const PythonTrace& trace) {
  ClaimedFrame strongest;
  for (size_t index = 0; index < trace.size() && strongest.claim != Claim::kOwn; ++index) {
    if (const Claim claim = claim_on(trace, index); claim > strongest.claim) strongest = {claim, index};
    // A package that imports its own parts is only starting up.
    if (trace[index].place->file.starts_with("<frozen importlib")) strongest = {};
    if (strongest.claim == Claim::kStarted && starts_a_pools_worker(*trace[index].place)) return {};
  }
  return strongest;
}

bool is_standard_library(std::string_view path) {
  return path.starts_with("<frozen ") ||
         (has_any(path, {"/lib/python3", "/lib64/python3"}) && path_among_packages(path).empty());
}

bool is_user_binary(const std::string& path) {
  return !starts_with_any(
             path, {"/lib/", "/lib64/", "/usr/lib", "/usr/bin/", "/bin/", "/usr/local/lib", "/usr/local/cuda",
                    "/opt/nvidia/", "/opt/intel/", "/opt/rocm", "/nix/store/"}) &&
         !starts_with_any(base_name(path), {"libc.so", "ld-linux", "libstdc++", "libc++", "libgomp",
                                            "libpython3", "libtcmalloc", "libjemalloc", "libtorch", "libc10",
                                            "libtensorflow", "libcuda.", "libcudart", "libcublas", "libcudnn",
                                            "libnccl", "libjvm.", "libjava.", "libjli."}) &&
         !is_installed_python(path) && !is_in_environment(path);
}

bool is_user_function(const Frame& frame) {
  if (frame.file.empty() && frame.function.empty()) return false;
  return !starts_with_any(frame.file, {"/usr/include/", "/usr/lib/", "/usr/local/include/", "/usr/local/cuda",
                                       "/rustc/"}) &&
         !has_any(frame.file, {"/include/c++/", "/site-packages/", "/include/ATen/", "/include/c10/",
                               "/include/torch/"}) &&
         !starts_with_any(frame.function,
                          {"std::", "__gnu_cxx::", "operator new", "__cudart", "libcudart_static",
                           "cudaMalloc", "cudaHostAlloc", "cudaGraphLaunch"}) &&
         frame.function != "_start";
}

}  // namespace memvigil
