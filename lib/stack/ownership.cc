#include "stack/ownership.h"

#include <unistd.h>

#include <algorithm>
#include <initializer_list>

#include "base/text.h"

namespace memvigil {
namespace {

using Patterns = std::initializer_list<std::string_view>;

bool has_any(std::string_view text, Patterns parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

bool starts_with_any(std::string_view text, Patterns starts) {
  return std::ranges::any_of(starts, [&](std::string_view start) { return text.starts_with(start); });
}

bool is_installed_python(std::string_view path) {
  return has_any(path, {"/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3",
                        "/python/memvigil/", "/torchinductor_"});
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

bool is_user_python(const PythonTrace& trace, size_t index) {
  const std::string& file = trace[index].place->file;
  if (!file.starts_with('<')) return !file.empty() && !is_installed_python(file);
  if (starts_with_any(file, {"<stdin", "<ipython-input", "<python-input"})) return true;
  // "<string>" is the program under `python -c`, and otherwise generated code such as a dataclass's.
  return file == "<string>" && trace.back().place->file == file;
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
