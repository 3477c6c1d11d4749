#include "report/deaths.h"

#include <sys/wait.h>
#include <unistd.h>
#include <catch2/catch.hpp>

#include <csignal>

#include "base/text.h"
#include "cli/local_host_probe.h"

namespace memvigil {
namespace {

struct StatedHostProbe : HostProbe {
  std::optional<bool> is_alive(const ProcessRecord& /*process*/) const override { return alive; }
  std::optional<int64_t> count_now(const OomKills& /*kills*/) const override { return count; }
  double seconds_since_1970() const override { return now; }

  std::optional<bool> alive = false;
  std::optional<int64_t> count;
  double now = 101;
};

// A child of pid 1, unless it is that one. It last wrote at `seconds`.
ProcessRecord last_heard(int pid, double seconds, int64_t steps, int64_t headroom = 900) {
  ProcessRecord process{.identity = {.pid = pid, .ppid = pid == 1 ? 0 : 1}, .progress = {seconds, steps}};
  process.progress.bytes["host.resident"] = pid;
  process.progress.headroom["host"] = {{1000, "cgroup limit"}, headroom};
  process.progress.oom_kills = {"machine", "counter", 4};
  return process;
}

ProcessRecord ended_with(ProcessRecord process, const Ending& ending) {
  process.ending = ending;
  return process;
}

std::string deaths_in(const std::vector<ProcessRecord>& processes,
                      const HostProbe& host_probe = StatedHostProbe()) {
  std::string text;
  for (const Death& death : find_deaths(processes, host_probe))
    text += cat(processes[death.process].identity.pid, death.oom_kills > 0 ? " oom;" : " unknown;");
  return text;
}

TEST_CASE("an OOM kill is claimed only when the counter rose") {
  const auto killed = [](int signal, int64_t count) {
    return deaths_in(
        {ended_with(last_heard(1, 100, 5), {.signal = signal, .oom_kills = {{"counter", count}}})});
  };
  CHECK(killed(SIGKILL, 5) == "1 oom;");
  CHECK(killed(SIGKILL, 4) == "1 unknown;");
  CHECK(killed(SIGABRT, 5) == "1 unknown;");
  CHECK(killed(SIGTERM, 5).empty());
}

TEST_CASE("one OOM kill explains one death, that of the largest") {
  const auto root = ended_with(last_heard(1, 100, 0), {.exit_code = 1, .oom_kills = {{"counter", 5}}});
  CHECK(deaths_in({root, last_heard(2, 99, 5, 10), last_heard(3, 99, 5, 10)}) == "3 oom;");
}

TEST_CASE("a stranger's OOM kill is not pinned on a worker that was ended earlier") {
  const auto root = ended_with(last_heard(1, 100, 5), {.exit_code = 0, .oom_kills = {{"counter", 5}}});
  CHECK(deaths_in({root, last_heard(2, 20, 0, 10), last_heard(3, 100, 0)}).empty());
}

TEST_CASE("a survivor's reading of the counter is evidence, wherever the report is made") {
  ProcessRecord survivor = ended_with(last_heard(1, 100, 5), {.exit_code = 0});
  survivor.progress.oom_kills = {"machine", "counter", 5, 21};
  StatedHostProbe elsewhere;
  elsewhere.alive.reset();
  elsewhere.now = 1000;
  CHECK(deaths_in({survivor, last_heard(2, 20, 0, 10)}, elsewhere) == "2 oom;");
}

TEST_CASE("ranks that are torn down after another has failed were not killed") {
  const auto root = ended_with(last_heard(1, 101, 0), {.exit_code = 1});
  CHECK(
      deaths_in({root, ended_with(last_heard(2, 100, 5), {.exit_code = 1}), last_heard(3, 99.8, 5)}).empty());
  CHECK(deaths_in({root, ended_with(last_heard(2, 100, 5), {.exit_code = 1}), last_heard(3, 97, 5)}) ==
        "3 unknown;");
}

TEST_CASE("a helper that is ended by signal is no cause of a job's failure") {
  ProcessRecord started_by_a_shell = last_heard(3, 50, 0);
  started_by_a_shell.identity.ppid = 2;
  CHECK(deaths_in({ended_with(last_heard(1, 100, 5), {.exit_code = 1}), started_by_a_shell}).empty());
}

TEST_CASE("a process that runs, or may still run elsewhere, is not dead") {
  StatedHostProbe host_probe;
  host_probe.alive = GENERATE(std::optional(true), std::optional<bool>());
  CHECK(deaths_in({last_heard(1, 100, 5)}, host_probe).empty());
  host_probe.now = 1000;
  CHECK(deaths_in({last_heard(1, 100, 5)}, host_probe) == (host_probe.alive ? "" : "1 unknown;"));
}

TEST_CASE("a process that ends while its run is being read is not called killed") {
  const pid_t pid = fork();
  REQUIRE(pid >= 0);
  if (pid == 0) {
    pause();
    _exit(0);
  }
  ProcessRecord as_read = last_heard(pid, 100, 5);
  as_read.identity = read_identity(pid);
  as_read.progress.oom_kills = {machine_id(), "counter", 4};
  const LocalHostProbe made_before_reading;
  CHECK(deaths_in({as_read}, made_before_reading).empty());
  kill(pid, SIGKILL);
  waitpid(pid, nullptr, 0);
  CHECK(deaths_in({as_read}, made_before_reading).empty());
  CHECK(deaths_in({as_read}, LocalHostProbe()) == cat(pid, " unknown;"));
}

}  // namespace
}  // namespace memvigil
