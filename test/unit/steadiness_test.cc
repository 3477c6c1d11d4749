#include "agent/steadiness.h"

#include <catch2/catch.hpp>

#include "base/units.h"

namespace memvigil {
namespace {

bool is_steady_after_a_minute(Domain domain, int64_t start, int64_t per_second,
                              int64_t others_per_second = 0) {
  Steadiness steadiness;
  for (int second = 0; second <= 60; ++second) {
    const int64_t own = start + second * per_second + second % 2 * kMiB;
    steadiness.add(second, {{domain, {{{10 * kGiB, "limit"}, own, own}}}}, second * others_per_second);
  }
  return steadiness.is_steady(60);
}

TEST_CASE("a process is read seldom only while it neither grows nor is near a limit that kills") {
  CHECK(is_steady_after_a_minute(Domain::host(), kGiB, 0));
  CHECK_FALSE(is_steady_after_a_minute(Domain::host(), kGiB, 2 * kMiB));
  CHECK_FALSE(is_steady_after_a_minute(Domain::host(), kGiB, 0, 2 * kMiB));
  CHECK_FALSE(is_steady_after_a_minute(Domain::host(), 9500 * kMiB, 0));
  CHECK(is_steady_after_a_minute(Domain::device(0), 9500 * kMiB, 0));
  CHECK_FALSE(is_steady_after_a_minute(Domain::device(0), kGiB, 2 * kMiB));
}

TEST_CASE("another's growth under a shared limit ends the steadiness, except of a worker") {
  const bool is_worker = GENERATE(false, true);
  Steadiness steadiness;
  for (int second = 0; second <= 60; ++second)
    steadiness.add(second, {{Domain::host(), {{{10 * kGiB, "limit"}, kGiB + second * 100 * kMiB, kGiB}}}}, 0,
                   is_worker);
  CHECK(steadiness.is_steady(60) == is_worker);
}

}  // namespace
}  // namespace memvigil
