#include "detect/device_shortage.h"

#include <catch2/catch.hpp>

#include "alert/device_words.h"
#include "alert/wording.h"
#include "base/units.h"

namespace memvigil {
namespace {

// In GiB, on a device of 80.
DeviceShortage shortage_of(double requested, double free, double live, double idle = 0, double grown = 0) {
  const auto bytes = [](double gibibytes) { return static_cast<int64_t>(gibibytes * kGiB); };
  return {static_cast<uint64_t>(bytes(requested)),
          80 * kGiB,
          bytes(free),
          bytes(live),
          bytes(idle),
          bytes(grown)};
}

ShortageCause cause_of(const DeviceShortage& shortage) { return judge_shortage(shortage).cause; }

TEST_CASE("A device shortage is put down to its largest sufficient cause") {
  CHECK(cause_of(shortage_of(0.1, 0.05, 79, 0, 60)) == ShortageCause::kLeak);
  CHECK(cause_of(shortage_of(50, 40, 39)) == ShortageCause::kHugeRequest);
  CHECK(cause_of(shortage_of(81, 1, 78, 0, 70)) == ShortageCause::kHugeRequest);
  CHECK(cause_of(shortage_of(4, 1, 58, 20)) == ShortageCause::kFragmentation);
  CHECK(cause_of(shortage_of(2, 1, 20)) == ShortageCause::kNeighbour);
  CHECK(cause_of(shortage_of(2, 40, 39)) == ShortageCause::kCapped);
  CHECK(cause_of(shortage_of(2, 1, 78)) == ShortageCause::kFull);

  SECTION("what is small, or would not have made room, is no cause") {
    CHECK(cause_of(shortage_of(0.1, 0.05, 78, 1, 1)) == ShortageCause::kFull);
    CHECK(cause_of(shortage_of(15, 1, 70, 8)) == ShortageCause::kFull);
  }
  SECTION("a large request that a leak or a neighbour crowds out is not to blame") {
    CHECK(cause_of(shortage_of(30, 25, 54, 0, 20)) == ShortageCause::kLeak);
    CHECK(cause_of(shortage_of(50, 39, 1)) == ShortageCause::kNeighbour);
  }
  SECTION("the refusal itself bounds what is free") {
    DeviceShortage blind = shortage_of(1, 0, 2);
    blind.free.reset();
    CHECK(cause_of(blind) == ShortageCause::kNeighbour);
  }
  SECTION("the process's own context is no neighbour") {
    DeviceShortage measured = shortage_of(2, 1, 65);
    measured.overhead = 14 * kGiB;
    CHECK(cause_of(measured) == ShortageCause::kFull);
  }
}

TEST_CASE("A process finds itself among a GPU's users") {
  const DeviceReading reading{80 * kGiB, 0, {{11, 50 * kGiB}, {12, 21 * kGiB}, {13, 2 * kGiB}}};
  const DeviceShare share = find_own_share(reading, GENERATE(12, 1), 20 * kGiB);
  CHECK(share.overhead == kGiB);
  CHECK(share.neighbour == DeviceUser{11, 50 * kGiB});
  CHECK_FALSE(find_own_share(reading, 1, 30 * kGiB).overhead);
  CHECK_FALSE(find_own_share({80 * kGiB, 0, {{12, 21 * kGiB}}}, 1, 20 * kGiB).neighbour);
}

TEST_CASE("A device shortage gives its cause, and lists lines") {
  const auto site = [](int line, int64_t live) {
    return Site{.stack = {{"train.py", line, "fit", "", 0, true}}, .live_bytes = live * kGiB};
  };
  DeviceShortage shortage = shortage_of(1, 0.5, 78, 0, 60);
  shortage.growing = site(41, 0).stack[0];
  Finding finding{.kind = Kind::kAllocFailed};
  word_shortage(finding, {shortage.capacity}, shortage, judge_shortage(shortage),
                {site(9, 10), site(41, 30), site(41, 30)});
  CHECK(describe_details(finding) ==
        "  cause a leak: live memory has grown by 60 GiB, most at train.py:41 in fit\n"
        "  usage 78 GiB live, 512 MiB free, of 80 GiB\n"
        "  live  60 GiB from train.py:41 in fit\n"
        "        10 GiB from train.py:9 in fit\n"
        "  try   free what the growing line allocates; a smaller batch would only delay this\n");
}

}  // namespace
}  // namespace memvigil
