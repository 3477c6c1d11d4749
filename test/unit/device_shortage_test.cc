#include "detect/device_shortage.h"

#include <catch2/catch.hpp>

#include "alert/device_words.h"
#include "alert/wording.h"
#include "base/units.h"
#include "detect/device_sharing.h"

namespace memvigil {
namespace {

// In GiB, on a device of 80.
DeviceShortage shortage_of(double requested, double free, double live, double idle = 0, double grown = 0) {
  const auto bytes = [](double gibibytes) { return static_cast<int64_t>(gibibytes * kGiB); };
  return {static_cast<uint64_t>(bytes(requested)),
          80 * kGiB,
          bytes(free),
          {.live = bytes(live), .stranded = bytes(idle)},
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
    measured.usage.context = 14 * kGiB;
    CHECK(cause_of(measured) == ShortageCause::kContext);
  }
  SECTION("nor is its managed memory, its host memory or a graph's pool") {
    using Case = std::pair<int64_t DeviceUsage::*, ShortageCause>;
    const auto [part, cause] = GENERATE(Case{&DeviceUsage::managed, ShortageCause::kFull},
                                        Case{&DeviceUsage::host, ShortageCause::kHostMemory},
                                        Case{&DeviceUsage::private_pools, ShortageCause::kPrivatePools});
    DeviceShortage shortage = shortage_of(2, 1, 20);
    shortage.usage.*part = 58 * kGiB;
    CHECK(cause_of(shortage) == cause);
  }
}

TEST_CASE("A process finds itself among a GPU's users") {
  const DeviceReading reading{80 * kGiB, 7 * kGiB, {{11, 50 * kGiB}, {12, 21 * kGiB}, {13, 2 * kGiB}}};
  // The last is a pool that has shrunk since it was asked.
  const DeviceUsage own =
      GENERATE(DeviceUsage{.live = 20 * kGiB}, DeviceUsage{.live = kGiB, .driver_pools = 19 * kGiB},
               DeviceUsage{.live = 20 * kGiB, .driver_pools = 40 * kGiB});
  const DeviceUsage shared = with_sharing(own, reading, 80 * kGiB, GENERATE(12, 1));
  CHECK(shared.held() + shared.context.value_or(-1) == 21 * kGiB);
  CHECK(shared.others == 52 * kGiB);
  CHECK(shared.neighbour == DeviceUser{11, 50 * kGiB});
  CHECK_FALSE(with_sharing({.live = 30 * kGiB}, reading, 80 * kGiB, 1).context);
  CHECK_FALSE(with_sharing(own, {80 * kGiB, 0, {{12, 21 * kGiB}}}, 80 * kGiB, 1).neighbour);
}

TEST_CASE("Only what cannot be given back is used of a device") {
  const DeviceUsage usage{.live = 1,
                          .reusable = 2,
                          .stranded = 4,
                          .private_pools = 8,
                          .driver_pools = 16,
                          .unmapped = 32,
                          .managed = 64,
                          .context = 128,
                          .others = 256};
  CHECK(device_budget(usage, 4 + 8, 1000, std::nullopt).used == 1 + 4 + 8 + 128 + 256);
  SECTION("and where it shares the RAM, all that the machine uses") {
    CHECK(device_budget(usage, 4 + 8, 1000, 100).headroom() == 100 + 2 + 16);
  }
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
        "        10 GiB from train.py:9 in fit\n");
}

}  // namespace
}  // namespace memvigil
