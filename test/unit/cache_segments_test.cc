#include "track/cache_segments.h"

#include <catch2/catch.hpp>

namespace memvigil {
namespace {

TEST_CASE("A cache's idle bytes are reusable, stranded or private by their segment") {
  CacheSegments segments;
  const CacheSegments::Totals& totals = segments.totals();
  const DeviceRange across{1050, 100};
  CHECK_FALSE(segments.allocate(across));
  segments.add({1100, 100}, across, false);
  segments.add({1000, 100}, across, false);
  segments.add({1000, 100}, across, false);
  segments.add({500, 300}, {500, 100}, true);
  CHECK(std::tuple(totals.reusable, totals.stranded, totals.private_pools) == std::tuple(0, 100, 200));

  CHECK(segments.allocate({1000, 10}));
  segments.free(across);
  segments.free({500, 100});
  CHECK(std::tuple(totals.reusable, totals.stranded, totals.private_pools) == std::tuple(100, 90, 300));

  SECTION("one that is unmapped takes no room, until it is mapped again") {
    segments.set_mapped({1000, 200}, false);
    CHECK(std::tuple(totals.reusable, totals.stranded, totals.unmapped) == std::tuple(0, 0, 10));
    segments.remove_unmapped();
    CHECK_FALSE(segments.set_mapped({1100, 100}, true));
    CHECK(segments.set_mapped({1000, 100}, true));
    CHECK(std::tuple(totals.size, totals.stranded, totals.unmapped) == std::tuple(400, 90, 0));
  }
  SECTION("one that is freed is gone") {
    segments.remove({1100, 100});
    CHECK(std::tuple(totals.size, totals.reusable) == std::tuple(400, 0));
  }
}

}  // namespace
}  // namespace memvigil
