#include "monitors/stall/stall_monitor.h"

#include <pthread.h>
#include <unistd.h>

#include <catch2/catch.hpp>
#include <filesystem>
#include <thread>

namespace memvigil {
namespace {

// A monitor on a clock that the test turns. Its training thread is the main one, which really is blocked.
struct StalledProcess {
  explicit StalledProcess(std::optional<double> stall_after = 20) : settings{.stall_after = stall_after} {
    REQUIRE(has_directory);
  }
  ~StalledProcess() { std::filesystem::remove_all(directory); }

  void while_blocked(const std::function<void()>& scenario) const {
    std::thread([&] {
      pthread_setname_np(pthread_self(), "memvigil-test");  // so that it is none of the job's
      while (read_own_thread(identity.pid)->state != 'S') std::this_thread::yield();
      scenario();
    }).join();
  }

  void arm() {
    context.steps.armed_at = main_thread;
    context.steps.armed_seconds = context.now;
    context.steps.arming = Arming::kPromised;
    ++context.steps.milestones;
  }

  void step() {
    context.steps.step = ++context.steps.taken;
    context.steps.last_step_seconds = context.now;
  }

  void pass(double seconds) {
    for (const double end = context.now + seconds; context.now < end;) {
      context.now += 0.1;
      monitor.review();
      queue.flush(0);
    }
  }

  std::string directory = std::filesystem::temp_directory_path() / "memvigil-stall-XXXXXX";
  std::shared_ptr<const StepLocation> main_thread =
      std::make_shared<StepLocation>(StepLocation{.tid = getpid(), .pthread = pthread_self(), .key = 1});
  Settings settings;
  Identity identity{.host = "host", .pid = getpid()};
  FindingStore findings{identity};
  Gauges gauges{{}, false};
  CodeReader code;
  WorkQueue queue{"test", Descriptors::kShared, 8};
  bool has_directory = mkdtemp(directory.data()) != nullptr;
  MonitorContext context{settings, identity, findings,
                         gauges,   code,     {identity, directory, queue, [this] { return has_directory; }}};
  StallMonitor monitor{context, queue};
};

struct ProcessWithDefaults : StalledProcess {
  ProcessWithDefaults() : StalledProcess(std::nullopt) {}
};

}  // namespace

TEST_CASE_METHOD(StalledProcess, "a stall is raised when patience runs out, and the next step ends it") {
  while_blocked([&] {
    arm();
    for (int steps = 0; steps < 30; ++steps) {
      pass(1);
      step();
    }
    pass(19.5);
    CHECK(findings.all().empty());
    CHECK(monitor.is_busy());
    pass(1);
    CHECK(findings.all().size() == 1);
    pass(30);
    step();
    pass(1);
  });
  REQUIRE(findings.all().size() == 1);
  CHECK_FALSE(findings.all()[0].active);
  CHECK(findings.all()[0].message == "the job went on, after a pause of 51 s");
  CHECK(findings.all()[0].step == 30);
  CHECK(std::filesystem::is_empty(directory));
}

TEST_CASE_METHOD(StalledProcess, "a stall waits a moment for the directory in which to ask its peers") {
  const bool directory_comes = GENERATE(false, true);
  identity.rank = 0;
  has_directory = false;
  while_blocked([&] {
    arm();
    pass(20.5);
    CHECK(context.wants_record);
    CHECK(findings.all().empty());
    has_directory = directory_comes;
    pass(4);
  });
  CHECK(findings.all().size() == 1);
  CHECK((StackExchange(directory).latest_request() != 0) == directory_comes);
}

TEST_CASE_METHOD(StalledProcess, "time while suspended is no stall") {
  while_blocked([&] {
    arm();
    pass(15);
    context.now += 3600;
    pass(15);
    CHECK(findings.all().empty());
    pass(6);
  });
  REQUIRE(findings.all().size() == 1);
  CHECK_THAT(findings.all()[0].message, Catch::StartsWith("no first step after 20"));
}

TEST_CASE("without steps, a wait is a stall only if a patience was given") {
  const bool is_given = GENERATE(false, true);
  StalledProcess process(is_given ? std::optional(20.0) : std::nullopt);
  process.while_blocked([&] { process.pass(900); });
  CHECK(process.findings.all().size() == (is_given ? 1 : 0));
}

TEST_CASE_METHOD(ProcessWithDefaults,
                 "a process that takes no steps answers a request, and takes the blame") {
  StackExchange asker(directory);
  while_blocked([&] {
    pass(1);
    CHECK_FALSE(monitor.is_busy());
    const int64_t request = asker.request_stacks().value_or(0);
    asker.attention().raise();
    pass(PeerChannel::kLongestPollInterval);
    CHECK(asker.read_answers(asker.list_answers(), request).size() == 1);
    pass(60);
    CHECK_FALSE(monitor.is_busy());
    asker.blame(StackExchange::name_for("host", identity.pid), "pid 1");
    asker.attention().raise();
    pass(PeerChannel::kLongestPollInterval + 0.2);
  });
  REQUIRE(findings.all().size() == 1);
  CHECK_THAT(findings.all()[0].message, Catch::StartsWith("pid 1 has stalled on this process"));
}

}  // namespace memvigil
