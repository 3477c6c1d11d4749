#include "track/device_ledger.h"

#include <catch2/catch.hpp>
#include <random>
#include <set>

namespace memvigil {
namespace {

using Use = DeviceLedger::Use;
using Space = DeviceLedger::Space;

constexpr Domain kGpu = Domain::device(0);

struct LedgerFixture : DeviceLedger::Observer {
  std::multiset<uint32_t> settled;
  DeviceLedger ledger{*this};

  virtual ~LedgerFixture() { ledger.clear(); }
  void on_settled(const DeviceLedger::Holding& holding) override { settled.insert(*holding.site); }

  static DeviceLedger::Holding holding(int64_t bytes, uint32_t site = 0) {
    return {kGpu, Use::kPlain, bytes, site};
  }
  int64_t plain() const { return ledger.total(kGpu, Use::kPlain); }
  int64_t cache() const { return ledger.total(kGpu, Use::kCache); }
};

// Keeps every allocation ever made, and works out from scratch which are alive.
struct NaiveDriver {
  struct Allocation {
    int64_t bytes;
    uint64_t key;
    uint64_t context;
    bool physical;
    int references = 1;
    std::set<uint64_t> mapped_at;

    bool alive() const { return references > 0 || !mapped_at.empty(); }
  };

  Allocation* find(uint64_t key, bool physical) {
    const auto found = std::ranges::find_if(all, [&](const Allocation& one) {
      return one.alive() && one.key == key && one.physical == physical;
    });
    return found == all.end() ? nullptr : &*found;
  }

  Allocation* mapped_at(uint64_t address) {
    const auto found =
        std::ranges::find_if(all, [&](const Allocation& one) { return one.mapped_at.contains(address); });
    return found == all.end() ? nullptr : &*found;
  }

  std::vector<Allocation> all;
};

void make_random_call(std::mt19937& dice, NaiveDriver& model, DeviceLedger& ledger, DeviceLedger::Tick now) {
  const uint64_t key = 1 + dice() % 8;
  const uint64_t address = 100 * (dice() % 8);
  const uint64_t context = dice() % 3;
  const auto made = LedgerFixture::holding(1 + dice() % 1000, model.all.size());
  NaiveDriver::Allocation* block = model.find(key, false);
  NaiveDriver::Allocation* physical = model.find(key, true);
  NaiveDriver::Allocation* mapped = model.mapped_at(address);
  switch (dice() % 8) {
    case 0:
      if (block != nullptr) return;
      model.all.push_back({made.bytes, key, context, false});
      return ledger.add(Space::kAddress, key, made, context, now);
    case 1:
      if (block != nullptr) block->references = 0;
      return ledger.remove(Space::kAddress, key, now);
    case 2:
      if (physical != nullptr) return;
      model.all.push_back({made.bytes, key, 0, true});
      return ledger.create_physical(key, made, now);
    case 3:
      if (physical != nullptr && physical->references > 0) --physical->references;
      return ledger.release_physical(key, now);
    case 4:
      if (physical == nullptr || physical->references == 0 || mapped != nullptr) return;
      physical->mapped_at.insert(address);
      return ledger.map(address, 100, key, now);
    case 5:
      for (auto& one : model.all)
        std::erase_if(one.mapped_at, [&](uint64_t at) { return at - address < 200; });
      return ledger.unmap(address, 200, now);
    case 6:
      if (mapped != nullptr) ++mapped->references;
      return ledger.retain_physical(mapped != nullptr ? mapped->key : key, address + 99, now);
    default:
      for (auto& one : model.all) one.references *= context != 0 && one.context == context ? 0 : 1;
      return ledger.destroy_context(context, now);
  }
}

TEST_CASE_METHOD(LedgerFixture, "The device ledger agrees with a naive model on random calls") {
  std::mt19937 dice(GENERATE(1, 2, 3, 4));
  NaiveDriver model;
  for (DeviceLedger::Tick now = 1; now < 1500; ++now) {
    make_random_call(dice, model, ledger, now);
    int64_t live = 0;
    for (const auto& one : model.all) live += one.alive() ? one.bytes : 0;
    if (plain() != live) FAIL("call " << now << ": " << plain() << " bytes, not " << live);
  }
  std::multiset<uint32_t> dead;
  for (uint32_t site = 0; site < model.all.size(); ++site) {
    if (!model.all[site].alive()) dead.insert(site);
  }
  CHECK(dead.size() > 50);
  CHECK(settled == dead);
}

TEST_CASE_METHOD(LedgerFixture,
                 "A late release spares the block that another thread got at the same address") {
  ledger.add(Space::kAddress, 64, holding(10), 7, 1);
  ledger.create_physical(5, holding(100), 2);
  ledger.map(4096, 100, 5, 3);
  const DeviceLedger::Tick began = 3;
  ledger.add(Space::kAddress, 64, holding(20), 7, 4);
  ledger.create_physical(5, holding(200), 5);
  ledger.map(4096, 200, 5, 6);

  ledger.remove(Space::kAddress, 64, began);
  ledger.destroy_context(7, began);
  ledger.release_physical(5, began);
  ledger.unmap(4096, 100, began);
  CHECK(plain() == 220);
}

TEST_CASE_METHOD(LedgerFixture, "A reset clears the primary context alone") {
  ledger.add(Space::kAddress, 1, holding(1), 7, 1);
  ledger.add(Space::kAddress, 2, {Domain::pinned(), Use::kPlain, 2}, 7, 2);
  ledger.add(Space::kAddress, 3, holding(4), 0, 3);
  ledger.add(Space::kArray, 1, holding(8), 9, 4);
  if (GENERATE(true, false)) ledger.name_primary_context(kGpu, 7);
  ledger.reset_primary_context(kGpu, 4);
  CHECK(plain() == 12);
  CHECK(ledger.total(Domain::pinned(), Use::kPlain) == 0);
}

TEST_CASE_METHOD(LedgerFixture, "What backs a tensor becomes cache, and is settled once") {
  ledger.add(Space::kAddress, 1000, holding(500, 1), 7, 1);
  ledger.add(Space::kAddress, 1500, holding(30, 2), 7, 2);
  for (uint32_t page = 0; page < 4; ++page) {
    ledger.create_physical(page, holding(100, 10 + page), 3);
    ledger.map(2000 + 100 * page, 100, page, 4);
  }
  ledger.adopt_range(1200, 300);
  ledger.adopt_range(1000, 10);
  ledger.adopt_range(2150, 150);
  CHECK(cache() == 700);
  CHECK(plain() == 230);
  ledger.remove(Space::kAddress, 1000, 9);
  CHECK(cache() == 200);
  CHECK(settled == std::multiset<uint32_t>{1, 11, 12});
}

TEST_CASE_METHOD(LedgerFixture, "A cache known only by its size takes the largest blocks that fit") {
  for (const int64_t bytes : {3, 9000, 400, 800}) ledger.add(Space::kAddress, bytes, holding(bytes), 7, 1);
  ledger.adopt_largest(kGpu, 1200);
  CHECK(cache() == 1200);
  CHECK(plain() == 9003);
}

}  // namespace
}  // namespace memvigil
