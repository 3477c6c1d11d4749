#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <catch2/catch.hpp>
#include <csignal>
#include <filesystem>
#include <thread>

#include "base/clock.h"
#include "base/text.h"
#include "peers/alert_deduplicator.h"
#include "peers/host_leader.h"
#include "peers/peer_channel.h"

namespace memvigil {
namespace {

struct PeerRun {
  PeerRun() { REQUIRE(mkdtemp(path.data()) != nullptr); }
  ~PeerRun() { std::filesystem::remove_all(path); }

  // One whose process started so many seconds ago.
  AlertDeduplicator rank(std::optional<int> number, double age) const {
    AlertDeduplicator deduplicator(PeerDirectory(path), "a leak", number, monotonic_seconds() - age);
    deduplicator.join();
    return deduplicator;
  }

  std::string path = std::filesystem::temp_directory_path() / "memvigil-peers-XXXXXX";
};

// Its queue has no thread, so the disk is used only in flush().
struct PeerProcess {
  PeerProcess(const PeerRun& run, int pid, size_t capacity = 8)
      : identity{.run_id = "run", .host = "host", .pid = pid},
        queue("test", Descriptors::kShared, capacity),
        context{identity, run.path, queue, [] { return true; }} {}

  // What one poll at this time brings.
  PeerChannel::PeerUpdate poll(double now, const PeerChannel::LocalStatus& status = {}) {
    channel.exchange(now, status);
    queue.flush(0);
    return channel.exchange(now, status);
  }

  bool stand(double now) {
    leader.claim(context, "host", now);
    queue.flush(0);
    return leader.is_held();
  }

  Identity identity;
  WorkQueue queue;
  PeerContext context;
  PeerChannel channel{context};
  HostLeader leader;
};

// Another process, which leads until this is destroyed.
class LeadingChild {
 public:
  explicit LeadingChild(const PeerRun& run) : pid_(fork()) {
    if (pid_ == 0) {
      if (PeerProcess(run, getpid()).stand(0)) raise(SIGSTOP);
      _exit(1);
    }
    int status = 0;
    waitpid(pid_, &status, WUNTRACED);
    REQUIRE(WIFSTOPPED(status));
  }
  ~LeadingChild() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

 private:
  int pid_;
};

ProcessView view_of_pid(int pid) { return {.host = "host", .pid = pid, .threads = {{pid, "", Wait::kLock}}}; }

}  // namespace

TEST_CASE("values are published and collected by topic") {
  const PeerRun run;
  const PeerDirectory directory(run.path);
  CHECK(directory.keys("colour").empty());
  CHECK(std::filesystem::is_empty(run.path));
  directory.publish("colour", "b", "red");
  directory.publish("colour", "a", "green");
  directory.publish("colour", "b", "blue");
  directory.publish("size", "c", "large");
  directory.elect("colour", "a", [](const std::string&) { return true; });
  CHECK(directory.keys("colour") == std::vector<std::string>{"a", "b"});
  directory.retract("colour", "a");
  CHECK(directory.collect("colour", {"a", "b", "c"}) == std::map<std::string, std::string>{{"b", "blue"}});
}

TEST_CASE("a topic is as open as the run directory, whatever the umask") {
  const PeerRun run;
  for (const mode_t mode : {0700U, 0777U}) {
    chmod(run.path.c_str(), mode);
    PeerDirectory(run.path).publish(cat(mode), "key", "");
    CHECK(std::filesystem::status(cat(run.path, "/.peers/", mode)).permissions() ==
          static_cast<std::filesystem::perms>(mode));
  }
}

TEST_CASE("of many candidates at once, one wins, and one succeeds it") {
  const PeerRun run;
  for (const char* age : {"old", "new"}) {
    std::atomic<int> winners = 0;
    const auto stand = [&] {
      const auto still_counts = [&](const std::string& holder) { return holder == age; };
      winners += PeerDirectory(run.path).elect("chair", age, still_counts).won ? 1 : 0;
    };
    std::vector<std::thread> candidates;
    for (int index = 0; index < 16; ++index) candidates.emplace_back(stand);
    for (std::thread& candidate : candidates) candidate.join();
    CHECK(winners == 1);
  }
}

TEST_CASE("a term is honoured where it is a plain file") {
  const PeerRun run;
  const PeerDirectory directory(run.path);
  directory.publish("chair", ".term-0", "first");
  CHECK(directory.elect("chair", "second", [](const std::string&) { return true; }).holder == "first");
}

TEST_CASE("without a run directory, everyone speaks and nothing is made") {
  const PeerRun run;
  const PeerDirectory directory(run.path + "/absent");
  CHECK_FALSE(directory.publish("colour", "a", "red"));
  CHECK_FALSE(StackExchange(run.path + "/absent").request_stacks());
  for (int rank = 0; rank < 2; ++rank) {
    CHECK(directory.elect("chair", "me", [](const std::string&) { return true; }).won);
    CHECK(AlertDeduplicator(directory, "a leak", rank, 0).claim() == std::set{rank});
  }
  CHECK(std::filesystem::is_empty(run.path));
}

TEST_CASE("ranks print one alert between them, even if one starts after it") {
  const PeerRun run;
  AlertDeduplicator first = run.rank(0, 100);
  AlertDeduplicator second = run.rank(1, 100);
  CHECK(second.claim() == std::set{0, 1});
  CHECK_FALSE(first.claim());
  CHECK_FALSE(run.rank(1, 100).claim());  // a worker of that rank's
  CHECK_FALSE(run.rank(2, -10).claim());
}

TEST_CASE("a later run in the same directory alerts again") {
  const PeerRun run;
  const std::optional<int> rank = GENERATE(std::optional<int>(), std::optional(0));
  REQUIRE(run.rank(rank, 100).claim());
  CHECK(run.rank(rank, -1).claim());
  CHECK(run.rank(7, -60).claim() == std::set{7});
}

TEST_CASE("a host has one leader for as long as that lives") {
  const PeerRun run;
  PeerProcess process(run, getpid());
  {
    const LeadingChild child(run);
    CHECK_FALSE(process.stand(0));
  }
  CHECK(process.stand(1));
  CHECK(PeerProcess(run, getpid()).stand(0));  // as for a second limit of the same name
}

TEST_CASE("a claim that a full queue dropped is made again") {
  const PeerRun run;
  const LeadingChild child(run);
  PeerProcess process(run, getpid(), 1);
  process.queue.post([] {});
  CHECK_FALSE(process.leader.claim(process.context, "host", 0));
  CHECK(process.leader.claim(process.context, "host", 2));  // while the disk hangs, all speak
  process.queue.flush(0);
  CHECK_FALSE(process.stand(3));
  CHECK_FALSE(process.leader.is_asking());
  CHECK_FALSE(process.leader.claim(process.context, "host", 10));
}

TEST_CASE("a flag tells of others' changes alone") {
  const PeerRun run;
  PeerFlag one(PeerDirectory(run.path), "flag");
  PeerFlag other(PeerDirectory(run.path), "flag");
  CHECK_FALSE(other.was_raised());
  CHECK(one.raise());
  CHECK_FALSE(one.was_raised());
  CHECK(other.was_raised());
  CHECK_FALSE(other.was_raised());
  one.raise();
  other.forget();
  CHECK_FALSE(other.was_raised());
}

TEST_CASE("answers that are damaged or out of date are no answers") {
  const PeerRun run;
  const StackExchange exchange(run.path);
  const int64_t request = exchange.request_stacks().value();
  ProcessView view = view_of_pid(1);
  view.threads[0].stack = {{.file = "job.py", .line = 9}};
  exchange.answer(request, view);
  const auto read = [&](int64_t number) { return exchange.read_answers(exchange.list_answers(), number); };
  CHECK(read(request).at(0).threads.at(0).stack == view.threads[0].stack);
  CHECK(read(exchange.request_stacks().value()).empty());
  CHECK(exchange.list_answers().size() == 1);
  CHECK(read(request + 3'600'000).empty());
  CHECK(exchange.list_answers().empty());
  for (const char* text : {"", "[]", R"({"request":"x"})", R"({"request":5,"process":{"threads":[]}})"}) {
    PeerDirectory(run.path).publish("stacks", "host-1", text);
    CHECK(read(1).empty());
  }
}

TEST_CASE("a worker that polls seldom, and began to listen late, answers and learns that it is blamed") {
  const PeerRun run;
  PeerProcess parent(run, 1);
  PeerProcess worker(run, 2);
  parent.channel.request_stacks(0, 0);
  REQUIRE(parent.poll(0).request != 0);
  CHECK(worker.poll(0.5).request == 0);
  parent.poll(1);
  REQUIRE(worker.poll(2.5).request != 0);
  worker.channel.answer(view_of_pid(2));
  worker.queue.flush(0);

  parent.channel.fetch_answers({});
  parent.queue.flush(0);
  CHECK(parent.channel.collect_answers().value().views.at(0).pid == 2);
  parent.channel.blame({"host-2"}, "pid 1");
  parent.queue.flush(0);
  CHECK(worker.poll(60).blamed_by == "pid 1");
  CHECK_FALSE(worker.poll(62).blamed_by);
}

TEST_CASE("a rank that waits learns whether another works, and the others write nothing") {
  const PeerRun run;
  PeerProcess waiter(run, 1);
  PeerProcess other(run, 2);
  other.poll(0, {.is_working = true});
  waiter.poll(0);
  CHECK(std::filesystem::is_empty(run.path));
  CHECK_FALSE(waiter.poll(1, {.waits_for_ranks = true}).ranks_working);
  other.poll(1, {.is_working = true});
  CHECK(waiter.poll(2, {.waits_for_ranks = true}).ranks_working);
  other.poll(2);
  CHECK_FALSE(waiter.poll(3, {.waits_for_ranks = true}).ranks_working);
}

}  // namespace memvigil
