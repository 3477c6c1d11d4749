#include "probe/limits.h"

#include <sys/resource.h>
#include <unistd.h>

#include <catch2/catch.hpp>

#include <filesystem>
#include <map>

#include "base/files.h"
#include "base/text.h"

namespace memvigil {
namespace {

// A folder that holds a cgroup's files.
struct CgroupFolder {
  CgroupFolder(bool is_v2, const std::map<std::string, std::string>& files) {
    std::string path = std::filesystem::temp_directory_path() / "memvigil-cgroup-XXXXXX";
    REQUIRE(mkdtemp(path.data()) != nullptr);
    cgroup = {path, is_v2};
    for (const auto& [name, text] : files) replace_file(cat(path, "/memory.", name), text);
  }
  CgroupFolder(const CgroupFolder&) = delete;
  CgroupFolder& operator=(const CgroupFolder&) = delete;
  ~CgroupFolder() { std::filesystem::remove_all(cgroup.directory); }

  MemoryCgroup cgroup;
};

std::string cgroup_folders(std::string_view memberships, std::string_view mounts) {
  std::string folders;
  for (const MemoryCgroup& cgroup : find_memory_cgroups(memberships, mounts))
    folders += cat(cgroup.is_v2 ? "2:" : "1:", cgroup.directory, ';');
  return folders;
}

Budget budget_named(const std::vector<Budget>& budgets, std::string_view source) {
  const auto found =
      std::ranges::find(budgets, source, [](const Budget& budget) { return budget.limit.source; });
  REQUIRE(found != budgets.end());
  return *found;
}

TEST_CASE("Resident memory is read from a status file with or without RssAnon") {
  CHECK(memory_in("VmSize:\t9 kB\nVmRSS:\t7 kB\nRssAnon:\t0 kB\nVmSwap:\t1 kB\n").resident == 1024);
  CHECK(memory_in("VmSize:\t9 kB\nVmRSS:\t7 kB\nVmData:\t8 kB\nThreads:\t2\n").resident ==
        7 * 1024);  // gVisor's
}

TEST_CASE("a process's cgroups are found with their ancestors") {
  const std::string v2 = "30 24 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n";
  const std::string v1 =
      "31 24 0:27 / /cpu rw - cgroup cgroup rw,cpu\n32 24 0:28 / /mem rw - cgroup cgroup rw,blkio,memory\n";
  CHECK(cgroup_folders("0::/slurm/job:7\n", v2) == "2:/cg/slurm/job:7;2:/cg/slurm;2:/cg;");
  CHECK(cgroup_folders("0::/\n", v2) == "2:/cg;");
  CHECK(cgroup_folders("0::/../sibling\n", v2) == "2:/cg;");
  CHECK(cgroup_folders("5:cpu:/a\n4:blkio,memory:/b\n0::/c\n", v2 + v1) == "1:/mem/b;1:/mem;");
  CHECK(cgroup_folders("0::/a\n", "30 24 0:26 / /my\\040cg rw - cgroup2 none rw\n") ==
        "2:/my cg/a;2:/my cg;");
  CHECK(cgroup_folders("0::/a\n", v1).empty());
  CHECK(cgroup_folders("", v2).empty());
}

TEST_CASE("a container sees the cgroups below its mount's root") {
  const std::string mounts = "32 24 0:28 /docker/ab /mem ro - cgroup cgroup rw,memory\n";
  CHECK(cgroup_folders("4:memory:/docker/ab\n", mounts) == "1:/mem;");
  CHECK(cgroup_folders("4:memory:/docker/ab/job\n", mounts) == "1:/mem/job;1:/mem;");
  CHECK(cgroup_folders("4:memory:/docker/abc\n", mounts) == "1:/mem;");
}

TEST_CASE("a cgroup's use leaves out reclaimable cache, and keeps shared memory") {
  const CgroupFolder v2(true,
                        {{"max", "1000\n"},
                         {"current", "900\n"},
                         {"stat", "shmem 50\ninactive_file 300\nactive_file 200\nslab_reclaimable 10\n"},
                         {"events", "oom 9\noom_kill 2\noom_group_kill 5\n"}});
  CHECK(v2.cgroup.limit() == 1000);
  CHECK(v2.cgroup.usage() == 390);
  CHECK(read_oom_kills({v2.cgroup})->count == 2);
  const CgroupFolder v1(false, {{"limit_in_bytes", "9223372036854771712\n"},
                                {"usage_in_bytes", "900\n"},
                                {"stat", "active_file 1\ntotal_inactive_file 300\ntotal_active_file 200\n"},
                                {"oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n"}});
  CHECK_FALSE(v1.cgroup.limit());
  CHECK(v1.cgroup.usage() == 400);
  CHECK(read_oom_kills({{"/nowhere", false}, v1.cgroup})->count == 3);
  CHECK_FALSE(read_oom_kill_count({.counter = v1.cgroup.directory + "/memory.stat"}));
}

TEST_CASE("the counter of a later cgroup at the same path is not the job's") {
  const CgroupFolder folder(true, {{"events", "oom_kill 0\n"}});
  OomKills kills = *read_oom_kills({folder.cgroup});
  CHECK(read_oom_kill_count(kills) == 0);
  ++*kills.cgroup;
  CHECK_FALSE(read_oom_kill_count(kills));
}

TEST_CASE("version 1 tells of a hidden ancestor's limit, and its kernel caches are no use") {
  const CgroupFolder folder(false, {{"limit_in_bytes", "9223372036854771712\n"},
                                    {"usage_in_bytes", "900\n"},
                                    {"kmem.usage_in_bytes", "600\n"},
                                    {"swappiness", "0\n"},
                                    {"stat", "hierarchical_memory_limit 1000\n"}});
  CHECK(budget_named(read_host_budgets({folder.cgroup}, {}, {}), "cgroup limit").headroom() == 700);
}

TEST_CASE("memory.high is a limit of its own only below memory.max") {
  for (const auto& [high, expected] : {std::pair("600\n", 1), {"1000\n", 0}, {"max\n", 0}}) {
    const CgroupFolder folder(true, {{"max", "1000\n"}, {"high", high}});
    std::vector<Budget> budgets;
    add_throttling_budgets(budgets, {folder.cgroup}, {});
    CHECK(std::ssize(budgets) == expected);
  }
}

TEST_CASE("a missing cgroup file costs its own figure alone") {
  const CgroupFolder unlimited(true, {{"max", "max\n"}});
  const CgroupFolder no_stat(true, {{"max", "1000\n"}, {"current", "990\n"}, {"swap.max", "0\n"}});
  const auto budgets =
      read_host_budgets({{"/nowhere", true}, unlimited.cgroup, no_stat.cgroup}, {.resident = 100}, {}, 50);
  CHECK(budget_named(budgets, "cgroup limit").headroom() == 850);
  CHECK(budget_named(budgets, "RAM").limit.bytes == sysconf(_SC_PHYS_PAGES) * getpagesize());
  CHECK(read_oom_kills({no_stat.cgroup})->counter == "/proc/vmstat");
}

TEST_CASE("the tightest limit need not be the smallest, and --limit counts the whole job") {
  const CgroupFolder parent(true,
                            {{"max", "5000\n"}, {"current", "4900\n"}, {"stat", ""}, {"swap.max", "0\n"}});
  const auto budgets = read_host_budgets({parent.cgroup}, {.resident = 100, .shared = 20}, 1000, 300);
  CHECK(budget_named(budgets, "--limit").used == 420);
  CHECK(smallest(budgets)->source == "--limit");
  CHECK(tightest(budgets)->limit.bytes == 5000);
  CHECK_FALSE(tightest({}));
}

TEST_CASE("an rlimit counts address space, and a high that has passed is noted") {
  rlimit original{};
  getrlimit(RLIMIT_AS, &original);
  const rlimit lowered{std::min<rlim_t>(original.rlim_max, rlim_t{1} << 60), original.rlim_max};
  REQUIRE(setrlimit(RLIMIT_AS, &lowered) == 0);
  const ProcessMemory before{
      .resident = 10, .address_space = 500, .most_mapped = 90, .most_address_space = 600};
  const auto budgets = read_host_budgets({}, before, 1000, 300);
  setrlimit(RLIMIT_AS, &original);

  const ProcessMemory now{
      .resident = 30, .address_space = 550, .mapped = 40, .most_mapped = 90, .most_address_space = 700};
  Budget address_space = budget_named(budgets, "RLIMIT_AS");
  update_own_use(address_space, before, now);
  CHECK(address_space.used == 550);
  CHECK(address_space.surge == 150);
  Budget job = budget_named(budgets, "--limit");
  update_own_use(job, before, now);
  CHECK(job.used == 330);
  CHECK(job.surge == 0);
}

}  // namespace
}  // namespace memvigil
