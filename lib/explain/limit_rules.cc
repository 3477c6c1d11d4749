// Limits other than RAM, which the system often reports as a lack of memory.
#include "explain/fields.h"
#include "explain/rule.h"

namespace memvigil {
namespace {

std::optional<Failure> loader_descriptors(std::string_view line) {
  if (is_source_code(line)) return std::nullopt;
  return Failure{.message = "PyTorch's loader ran out of file descriptors",
                 .notes = {{"why", "each tensor from a loader worker holds a descriptor while it lives"},
                           set_by("`ulimit -n`")},
                 .evidence = {.loader_lacks_descriptors = true}};
}

constexpr Story kNoDescriptors{"the process ran out of file descriptors", "", "`ulimit -n`"};
constexpr Story kNoThreads{
    "the system refused a new thread or process",
    "a limit on their number was reached, or there was no room for a stack",
    "`ulimit -u` and the cgroup's pids.max; OMP_NUM_THREADS sets how many a library starts"};
constexpr Story kNcclShm{.message = "NCCL could not get shared memory",
                         .why = "ranks on one machine talk through /dev/shm, which Docker limits to 64 MiB",
                         .shm_ran_out = true};
constexpr Story kRdmaLocked{
    "InfiniBand could not lock memory", "usually the limit on locked memory is too low, and RAM is not short",
    "`ulimit -l` on every node: in Docker, --ulimit memlock; Slurm copies the login shell's"};
constexpr Story kFileMap{"a file could not be mapped into memory",
                         "a private mapping counts in full against RAM and swap, and against `ulimit -v`",
                         "free memory, `ulimit -v`, vm.overcommit_memory and vm.max_map_count"};
constexpr Story kStaticTls{"a library found no room in the static TLS block",
                           "RAM is not short: that is a small table of the dynamic loader, in which only "
                           "libraries that load at the start, as by LD_PRELOAD, are sure of room",
                           "", true};
constexpr Story kJitMappings{
    "a compiler within the job could not map memory",
    "each function that it compiles keeps some mappings, and a process may have only so many",
    "vm.max_map_count, or else free memory"};
constexpr Story kEnomem{"the system refused memory (ENOMEM)", "",
                        "free memory, `ulimit -v`, vm.overcommit_memory and vm.max_map_count"};

constexpr auto kLimitRules = std::to_array<Rule>({
    {"Too many open files. Communication with", Subject::kLoaderDescriptors, loader_descriptors},
    {"received 0 items of ancdata", Subject::kLoaderDescriptors, loader_descriptors},
    {"Too many open files", Subject::kDescriptors, &kNoDescriptors},
    {"can't start new thread", Subject::kThreads, &kNoThreads},
    {"Thread creation failed", Subject::kThreads, &kNoThreads},
    {"pthread_create failed", Subject::kThreads, &kNoThreads},
    {"fork: retry: Resource temporarily unavailable", Subject::kThreads, &kNoThreads},
    {"failed to extend /dev/shm/nccl", Subject::kNcclShm, &kNcclShm, "", " to "},
    {"creating shared memory segment /dev/shm/nccl", Subject::kNcclShm, &kNcclShm, "", "(size "},
    {"ibv_", Subject::kLockedMemory, &kRdmaLocked, "Cannot allocate memory"},
    {"unable to mmap ", Subject::kFileMap, &kFileMap, "Cannot allocate memory", "unable to mmap "},
    {"cannot allocate memory in static TLS block", Subject::kStaticTls, &kStaticTls},
    {"LLVM ", Subject::kJitMappings, &kJitMappings, "Cannot allocate memory"},
    {"Cannot allocate memory", Subject::kEnomem, &kEnomem},
});

}  // namespace

std::span<const Rule> limit_rules() { return kLimitRules; }

}  // namespace memvigil
