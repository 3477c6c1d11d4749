#include <catch2/catch.hpp>

#include "../fuzz/targets.h"
#include "explain/xla_shape.h"

namespace memvigil {
namespace {

using Catch::Contains;

std::string explained(std::string_view log) { return fuzz::explained_in_pieces(log, 4096); }

TEST_CASE("explain decodes each tool's wording") {
  const auto [log, expected] = GENERATE(table<std::string, std::string>({
      {"tcmalloc: large alloc 2147491840 bytes == 0x5a3c000 @ 0x7f3a", "the request was granted"},
      {"tcmalloc: large alloc 18446744073709543424 bytes == (nil) @", "negative number -8,192"},
      {"DefaultCPUAllocator: not enough memory: you tried to allocate 17GB. Buy new RAM!",
       "PyTorch: 17 GiB requested"},
      {"CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0; 16.00 GiB total capacity; 14.00 GiB already "
       "allocated; "
       "10.00 MiB free; 14.25 GiB reserved in total by PyTorch)",
       "16 GiB: 14 GiB in tensors, 256 MiB cached but unused, 1.7 GiB outside PyTorch, 10 MiB free"},
      {"CUDA out of memory. Tried to allocate 1.00 GiB. GPU 0 has a total capacty of 40.00 GiB of which 512 "
       "bytes is "
       "free. Of the allocated memory 2.00 GiB is allocated by PyTorch, and 0 bytes is reserved by PyTorch "
       "but unallocated.",
       "held by other processes"},
      {"CUDA out of memory. Tried to allocate 90.00 GiB. GPU 3 has a total capacity of 80.00 GiB of which "
       "70.00 GiB is free.",
       "larger than the whole GPU"},
      {"CUDA out of memory. Tried to allocate 1.00 GiB (GPU 0; 16.00 GiB total capacity; 3.50 GiB already "
       "allocated; 11.00 "
       "GiB free; 4.00 GiB allowed; 3.50 GiB reserved in total by PyTorch)",
       "capped at 4 GiB"},
      {"RuntimeError: CUDA out of memory. Tried to allocate more than 1EB memory.", "negative or overflowed"},
      {"RuntimeError: CUDA error: out of memory", "a CUDA call ran out of GPU memory"},
      {"cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 3,221,225,472 bytes (allocated so far: 0 "
       "bytes).",
       "CuPy: 3 GiB"},
      {"RuntimeError: DataLoader worker (pid 812) is killed by signal: Killed. ",
       "loader worker (pid 812) got SIGKILL"},
      {"RuntimeError: unable to write to file </torch_812_1_0>: No space left on device (28)",
       "shared memory ran out"},
      {"RuntimeError: unable to open shared memory object </torch_8_1> in read-write mode: Too many open "
       "files (24)",
       "ulimit -n"},
      {"java.lang.RuntimeException: [DEVICE] allocation failed; Error code: [700]", "CUDA error 700"},
      {"java.lang.RuntimeException: Failed to allocate 1048576 bytes from DEVICE [0] memory",
       "ND4J: 1 MiB requested"},
      {"java.lang.OutOfMemoryError: Physical memory usage is too high: physicalBytes (9G) > maxPhysicalBytes "
       "(8G)",
       "maxPhysicalBytes is 8 GiB"},
      {"java.lang.OutOfMemoryError: Java heap space", "-Xmx"},
      {"Out of memory: Killed process 7 (pt_main_thread) total-vm:9kB, anon-rss:2097152kB",
       "pt_main_thread (pid 7): the machine ran out"},
      {"slurmstepd: error: Detected 2 oom-kill event(s) in step 55.0 cgroup.", "killed step 55.0 "},
      {"      Reason:       OOMKilled", "container was killed"},
      {"failed (exitcode: -9) local_rank: 0 (pid: 12)", "perhaps for want of host memory"},
      {"Error: Process completed with exit code 137.", "perhaps for want of host memory"},
      {" 41%|####      | 41/100 [00:41<00:59,  1.00it/s]Killed", "perhaps for want of host memory"},
      {"RESOURCE_EXHAUSTED: Error allocating device buffer: Attempting to allocate 50.00M. That was not "
       "possible. There are 27.00M free.",
       "27 MiB free"},
      {"Ran out of memory in memory space vmem while allocating on stack for %kernel.1 = "
       "f32[1024,100]{1,0:T(8,128)} "
       "custom-call(%a)\nScoped allocation with size 37.00M and limit 32.00M exceeded scoped vmem limit by "
       "5.00M.",
       "it needs 37 MiB of 32 MiB, 5 MiB too much"},
      {"ResourceExhaustedError: OOM when allocating tensor with shape[64,512,512] and type float on "
       "/job:localhost",
       "shape [64,512,512], float"},
      {"memory allocation of 1073741824 bytes failed", "Rust code: 1 GiB"},
      {"File \"C:\\temp\\new\\run.py\", line 7, in go\nMemoryError", "run.py:7 in go"},
  }));
  CHECK_THAT(explained(log), Contains(expected));
}

TEST_CASE("explain passes over lines that only look like a memory failure") {
  const std::string log = GENERATE(
      "", "RESOURCE_EXHAUSTED: Quota exceeded for aiplatform", "\"OOMKilled\": false,",
      "    except MemoryError:", "    raise MemoryError", "} catch (const std::bad_alloc& e) {",
      "    if \"CUDA out of memory\" in str(error):", "step 137 loss 0.2", "exit code 1370",
      "JOB 5 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***\nsrun: error: n1: task 0: Killed");
  CHECK_THAT(explained(log), Catch::StartsWith("No memory failure found"));
}

TEST_CASE("a failure that was survived gives way to the last") {
  const auto failure = [](const char* size) {
    return cat("CUDA out of memory. Tried to allocate ", size, " GiB.\n");
  };
  const std::string text = explained(failure("8.00") + std::string(1000, '\n') + failure("1.00"));
  CHECK_THAT(text,
             Contains("1 GiB requested [line 1002]") && Contains("1 earlier point") && !Contains("8 GiB"));
}

TEST_CASE("a failure is found wherever it lies in a line without end") {
  const size_t before =
      GENERATE(range(LogLines::kMaxLineBytes - 60, LogLines::kMaxLineBytes + 10, size_t{7}));
  const std::string log =
      cat(std::string(before, '.'), "you tried to allocate 3145728 bytes", std::string(100'000, '.'));
  CHECK_THAT(explained(log), Contains("3 MiB requested"));
}

TEST_CASE("XLA shapes are sized with their padding") {
  const auto [shape, unpadded, padded] = GENERATE(table<std::string, double, double>({
      {"f32[]", 4, 4},
      {"s32[16,10]{1,0:T(8,128)}", 16 * 10 * 4, 16 * 128 * 4},
      {"bf16[8,1,768]{2,0,1:T(8,128)(2,1)}", 8 * 768 * 2, 8 * 768 * 2},
      {"bf16[8,1,768]{2,1,0:T(8,128)}", 8 * 768 * 2, 8 * 8 * 768 * 2},
      {"pred[100]{0:T(256)E(32)}", 100, 1024},
      {"(f8e4m3fn[<=10], c64[2]{0})", 26, 26},
  }));
  const ShapeSize size = xla_shape_size(shape).value_or(ShapeSize());
  CHECK(size.unpadded == unpadded);
  CHECK(size.padded == padded);
  CHECK_FALSE(xla_shape_size("f32[99999999999,99999999999]"));
}

}  // namespace
}  // namespace memvigil
