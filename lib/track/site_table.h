#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "model/observation.h"
#include "model/site.h"
#include "stack/trace.h"
#include "track/peak_tracker.h"

namespace memvigil {

// Valid while a block is charged to the site.
using SiteHandle = uint32_t;

// What one live block adds to its site.
struct Charge {
  SiteHandle site = 0;
  int64_t size = 0;
  int64_t weight = 0;  // the bytes it stands for: its size when exact, more when sampled
};

// A site's figures, with its stack not yet named.
struct TracedSite {
  Site site;
  LineId line = 0;
  Trace trace;
  // From leading_sites(), in the first of a line: what its sites that are not listed add to it.
  int64_t unlisted_live_bytes = 0;
  int64_t unlisted_grown_bytes = 0;
};

// Live bytes by site, line and domain. Not thread-safe.
class SiteTable {
 public:
  // Charge the site before the next call, which may otherwise recycle it.
  SiteHandle find_site(const StackSample& stack, Domain domain, Origin origin);
  uint64_t changes() const { return changes_; }  // counts the samples, and their frees
  void add(const Charge& charge);
  void remove(const Charge& charge);
  // For an allocator that knows its total exactly: the total moves by itself, and sites get shares of it.
  void shift_total(Domain domain, int64_t bytes);
  void add_share(const Charge& charge);
  void remove_share(const Charge& charge) { apply_to_line(charge, -1); }

  // Sites found from now on belong to this phase.
  void set_phase(const std::string& phase);

  // Fills in the domains and lines, and starts new floors and peaks.
  void observe(Observation& observation);
  // Growth counts from the last observation.
  void mark_baseline();

  std::vector<Domain> domains() const;  // those that have held anything, the host first
  int64_t live_bytes(Domain domain) const { return domains_[domain.index()].live; }
  LineId line_of(SiteHandle site) const { return lines_[sites_[site].line].id; }
  Origin origin_of(SiteHandle site) const { return sites_[site].origin; }
  Domain domain_of(SiteHandle site) const { return lines_[sites_[site].line].domain; }

  // The sites that hold most and that grew most, `count` of each, largest first.
  std::vector<TracedSite> leading_sites(size_t count) const;
  // So many of the largest, and as many that have given all back.
  std::vector<TracedSite> held_and_freed_sites(size_t count) const;
  std::vector<TracedSite> fastest_sites(size_t count) const;
  std::vector<TracedSite> largest_sites(Domain domain, size_t count) const;
  // Those that grew most come first.
  std::vector<TracedSite> sites_of_line(LineId line, size_t count) const;
  // Nothing if its stack has been dropped.
  std::optional<TracedSite> site_of(SiteHandle site) const;
  // The line that has allocated most in blocks that come from the allocator's own heap.
  std::optional<LineId> busiest_heap_line() const;

  PeakTracker& peaks() { return anatomies_; }
  void see_pass(const ForwardPass& pass) {
    anatomies_.see_pass(pass, [this](Domain domain) { return live_bytes(domain); });
  }
  Anatomy anatomy_now(Domain domain);
  // What is live by then is the parent's, and no part of this process's peak.
  void note_fork();

  // The sites that --ignore names count in a line of their own, so that they hide no other growth. One that
  // it names by a Python frame does so from the start. Any other is handed out once, to have its frames
  // named.
  std::vector<TracedSite> take_unexamined_sites(size_t count);
  void set_apart(uint64_t site_id);

 private:
  // A period lasts from one observation to the next. A level catches up when it changes, so that an
  // observation need not visit it.
  struct Level {
    int64_t live = 0;
    double variance = 0;
    bool has_fallen = false;
    uint64_t changed_in = 0;
    int64_t floor = 0;  // in that period
    int64_t floor_before = 0;

    void change(uint64_t period, int64_t bytes, double added_variance);
    int64_t last_floor(uint64_t period) const;  // of the period before
    int64_t error() const;
  };

  struct LineSlot {
    LineId id = 0;
    Level level;
    int64_t heap_traffic = 0;
    uint32_t sites = 0;
    bool is_large = false;  // listed in large_lines_
    Domain domain;
  };

  struct SiteSlot {
    uint64_t key = 0;  // 0 in a free slot
    Level level;
    int64_t baseline = 0;
    uint32_t blocks = 0;
    uint32_t line = 0;
    uint16_t phase = 0;
    Origin origin = Origin::kHeap;
    bool is_examined = false;
    bool is_apart = false;
    Purpose purpose;
    uint32_t forks = 0;                  // as of its last change
    int64_t inherited = 0;               // of the live bytes, if `forks` is current
    std::shared_ptr<const Trace> trace;  // dropped from small sites when there are too many
  };

  // Slots that keep their index, found by key.
  template <typename Slot>
  struct Slots : std::deque<Slot> {
    std::unordered_map<uint64_t, uint32_t> by_key;
    std::vector<uint32_t> free;

    uint32_t find_or_add(uint64_t key);
    void release(uint64_t key, uint32_t index);
  };

  int64_t grown(const SiteSlot& site) const { return site.level.last_floor(period_) - site.baseline; }
  void apply(const Charge& charge, int sign);
  double apply_to_line(const Charge& charge, int sign);
  void shift_domain(Domain domain, int64_t bytes, double variance, bool share_follows);
  int64_t own_bytes(const SiteSlot& site) const;
  std::vector<PeakSite> list_peak_sites(Domain domain) const;
  void attach_line(SiteSlot& site, Domain domain);
  void detach_line(const SiteSlot& site);
  void change_line(const SiteSlot& site, int64_t bytes, double variance);
  void make_room();
  template <typename Score>
  std::vector<SiteHandle> best_sites(size_t count, Score score) const;
  std::vector<TracedSite> describe(const std::vector<SiteHandle>& handles) const;

  Slots<SiteSlot> sites_;
  Slots<LineSlot> lines_;
  std::vector<uint32_t> large_lines_;
  uint64_t period_ = 1;
  uint64_t changes_ = 0;
  std::array<Level, Domain::kCount> domains_;
  std::array<int64_t, Domain::kCount> peaks_{};
  std::array<bool, Domain::kCount> domain_seen_{true};
  size_t trace_bytes_ = 0;
  std::vector<std::string> phases_{""};
  uint16_t phase_ = 0;
  PythonTraceReader python_reader_;
  PeakTracker anatomies_;
  uint32_t forks_ = 0;
};

}  // namespace memvigil
