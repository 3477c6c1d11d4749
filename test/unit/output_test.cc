#include <catch2/catch.hpp>

#include <cmath>

#include "output/alert_policy.h"
#include "output/finding_store.h"

namespace memvigil {
namespace {

struct PolicyRig final : AlertSink {
  struct Sent {
    Alert::Type type;
    Alert::InLog in_log;
    std::string holder;
  };

  void send(const Alert& alert) override { sent.push_back({alert.type, alert.in_log, alert.finding.holder}); }

  void change(const std::string& id, auto edit, Publish publish = Publish::kOnChange) {
    Finding finding = *store.find(id);
    edit(finding);
    store.put(finding, publish);
  }

  std::vector<Sent> sent;
  AlertPolicy policy{{this}};
  FindingStore store{{.host = "node", .pid = 7}, {&policy}};
};

TEST_CASE("a finding is announced when it is raised and when it ends, and not for new figures") {
  PolicyRig rig;
  const std::string id = rig.store.put({});
  CHECK(id == "node:7:1");
  const uint64_t revision = rig.store.revision();
  rig.change(id, [](Finding& leak) { leak.bytes = 5; });
  CHECK(rig.store.find(id)->bytes == 5);
  CHECK(rig.store.revision() == revision);
  rig.change(id, [](Finding& leak) { leak.active = false; });
  CHECK(rig.store.revision() != revision);
  REQUIRE(rig.sent.size() == 2);
  CHECK(rig.sent[0].type == Alert::Type::kRaised);
  CHECK(rig.sent[1].type == Alert::Type::kEnded);
}

TEST_CASE("a finding can be recorded in silence, and told again") {
  PolicyRig rig;
  const std::string id = rig.store.put({.kind = Kind::kStall}, Publish::kNever);
  CHECK(rig.sent.empty());
  rig.store.put(*rig.store.find(id), Publish::kAgain);
  CHECK(rig.sent.size() == 1);
}

TEST_CASE("a note is sent as such, and as an alert once it is one") {
  PolicyRig rig;
  const std::string id = rig.store.put({.severity = Severity::kNote});
  rig.change(id, [](Finding& leak) { leak.bytes = 5; });
  REQUIRE(rig.sent.size() == 1);
  CHECK(rig.sent[0].type == Alert::Type::kNoteChanged);
  SECTION("it ends as a note") {
    rig.change(id, [](Finding& leak) { leak.active = false; });
    CHECK(rig.sent.at(1).type == Alert::Type::kNoteChanged);
  }
  SECTION("an alert that is taken back still ends") {
    rig.change(id, [](Finding& leak) { leak.severity = Severity::kAlert; });
    CHECK(rig.sent.at(1).type == Alert::Type::kRaised);
    rig.change(id, [](Finding& leak) { leak.severity = Severity::kNote; });
    rig.change(id, [](Finding& leak) { leak.active = false; });
    CHECK(rig.sent.back().type == Alert::Type::kEnded);
  }
}

TEST_CASE("an alert waits a moment for its holder") {
  PolicyRig rig;
  const std::string id = rig.store.put({}, Publish::kAfterHolder);
  const auto find_holder = [&] { rig.change(id, [](Finding& leak) { leak.holder = "`kept`"; }); };
  rig.policy.release_due(10);
  rig.change(id, [](Finding& leak) { leak.bytes = 5; });
  rig.policy.release_due(11);
  REQUIRE(rig.sent.empty());

  SECTION("which comes in time") {
    find_holder();
    rig.policy.release_due(INFINITY);
    REQUIRE(rig.sent.size() == 1);
    CHECK(rig.sent[0].holder == "`kept`");
  }
  SECTION("which follows it") {
    rig.policy.release_due(10 + AlertPolicy::kHolderPatience);
    find_holder();
    REQUIRE(rig.sent.size() == 2);
    CHECK(rig.sent[0].holder.empty());
    CHECK(rig.sent[1].type == Alert::Type::kHolderFound);
  }
  SECTION("and is raised before it ends") {
    rig.change(id, [](Finding& leak) { leak.active = false; });
    REQUIRE(rig.sent.size() == 2);
    CHECK(rig.sent[0].type == Alert::Type::kRaised);
    CHECK(rig.sent[1].type == Alert::Type::kEnded);
  }
}

TEST_CASE("the log gets only so many alerts of a kind, and only the endings of those") {
  PolicyRig rig;
  std::string id;
  for (int count = 0; count < AlertPolicy::kLoggedPerKind + 2; ++count) id = rig.store.put({});
  CHECK(rig.sent[AlertPolicy::kLoggedPerKind - 1].in_log == Alert::InLog::kShown);
  CHECK(rig.sent[AlertPolicy::kLoggedPerKind].in_log == Alert::InLog::kFirstLeftOut);
  CHECK(rig.sent.back().in_log == Alert::InLog::kLeftOut);
  rig.change(id, [](Finding& leak) { leak.active = false; });
  CHECK(rig.sent.back().in_log == Alert::InLog::kLeftOut);
  rig.store.put({.kind = Kind::kStall});
  CHECK(rig.sent.back().in_log == Alert::InLog::kShown);
}

}  // namespace
}  // namespace memvigil
