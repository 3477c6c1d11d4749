#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "model/domain.h"
#include "track/cache_segments.h"

namespace memvigil {

// What the driver has handed out and not taken back, by CUDA's lifetime rules. It has no lock and no clock.
//
// A release is entered after the driver has made it, when another thread may already have been given the same
// address. So each release names the tick at which its call began, and spares whatever is younger.
class DeviceLedger {
 public:
  using Tick = uint64_t;

  enum class Use : uint8_t {
    kPlain,
    kManaged,  // migrates, so it may exceed the device
    kCache,    // a segment of a framework's allocator, whose tensors are counted in its place
  };

  struct Holding {
    Domain domain;
    Use use = Use::kPlain;
    int64_t bytes = 0;
    std::optional<uint32_t> site;
    bool is_pooled = false;  // it came from one of the driver's pools
  };

  // Handles of one kind may equal those of another.
  enum class Space : uint8_t { kAddress, kArray, kGraphs };

  class Observer {
   public:
    // Once for each holding that has a site, when its bytes no longer belong there.
    virtual void on_settled(const Holding& holding) = 0;
    // For what has become a framework's cache.
    virtual void on_segment_freed(Domain /*device*/, DeviceRange /*range*/) {}
    virtual void on_segment_unmapped(Domain /*device*/, DeviceRange /*range*/) {}

   protected:
    ~Observer() = default;
  };

  explicit DeviceLedger(Observer& observer) : observer_(observer) {}

  // `context` owns the block, or is 0 for one that outlives its context. `now` rises with every entry.
  void add(Space space, uint64_t key, const Holding& holding, uint64_t context, Tick now);
  void remove(Space space, uint64_t key, Tick began);

  // Physical memory lasts while it has a reference or a mapping.
  void create_physical(uint64_t handle, const Holding& holding, Tick now);
  void retain_physical(uint64_t handle, uint64_t address, Tick now);
  void release_physical(uint64_t handle, Tick began);
  void map(uint64_t address, uint64_t bytes, uint64_t handle, Tick now);
  void unmap(uint64_t address, uint64_t bytes, Tick began);

  void destroy_context(uint64_t context, Tick began);
  void name_primary_context(Domain device, uint64_t context) { primary_[device.index()] = context; }
  void reset_primary_context(Domain device, Tick began);

  // Marks as a framework's cache whatever backs these addresses, and returns those blocks and mappings.
  std::vector<DeviceRange> adopt_range(uint64_t address, uint64_t bytes);

  // The same for a framework that tells only the size of its cache: the largest blocks that fit in it.
  void adopt_largest(Domain domain, int64_t cache_bytes);

  void clear();

  int64_t bytes_at(Space space, uint64_t key) const;
  int64_t total(Domain domain, Use use) const { return totals_[domain.index()][static_cast<size_t>(use)]; }
  int64_t pooled(Domain domain) const { return pooled_[domain.index()]; }

 private:
  struct Block {
    Holding holding;
    uint64_t context;
    Tick born;
  };
  // Closes its holding when the last reference or mapping lets go.
  using Physical = std::shared_ptr<Holding>;
  struct Reference {
    Physical memory;
    int count;
    Tick born;
  };
  struct Mapping {
    Physical memory;
    uint64_t bytes;
    Tick born;
  };

  void open(const Holding& holding);
  void close(const Holding& holding);
  void close_block(uint64_t key, const Block& block);
  void adopt(Holding& holding);

  Observer& observer_;
  std::array<int64_t, Domain::kCount> pooled_{};
  std::array<std::array<int64_t, 3>, Domain::kCount> totals_{};
  std::array<uint64_t, Domain::kCount> primary_{};
  std::map<std::pair<Space, uint64_t>, Block> blocks_;
  std::map<uint64_t, Reference> references_;
  std::map<uint64_t, Mapping> mappings_;
};

}  // namespace memvigil
