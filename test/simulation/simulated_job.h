#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <random>
#include <vector>

#include "model/observation.h"

// Seeded jobs for the leak detector, made of the ways in which real ones use memory.
namespace memvigil::simulation {

struct JobTraits {
  double headroom = 0;
  double step_seconds = 0;
  int64_t steps = 0;
  bool has_filling_buffer = false;
  // The first tooth of a sawtooth. Until it falls, nothing tells it from a leak.
  int64_t longest_tooth_steps = 0;
  double highest_tooth = 0;
  double leak_rate = 0;  // bytes a step; 0 in a healthy job
  int64_t leak_start = 0;
  std::vector<LineId> leaking_lines;  // the fastest first
};

class SimulatedJob {
 public:
  SimulatedJob(uint64_t seed, bool leaks);
  SimulatedJob(const SimulatedJob&) = delete;
  SimulatedJob& operator=(const SimulatedJob&) = delete;

  const JobTraits& traits() const { return traits_; }
  Observation take_step();
  double leaked() const;

 private:
  using Level = std::function<double(double step)>;

  struct Line {
    std::vector<Level> parts;
    double sample_bytes = 0;  // the sampling interval, if its blocks are smaller than that
    double turnover_steps = 0;
    double last_level = 0;
    double estimate_error = 0;
  };

  double uniform(double low, double high) { return std::uniform_real_distribution(low, high)(random_); }
  double spread(double low, double high);
  bool happens(double chance) { return uniform(0, 1) < chance; }
  Line& add_line(Level level);

  void add_steady_use();
  void add_sawtooth(double period, double height);
  void add_filling_buffer();
  void add_leak();
  LineLevel measure(Line& line);

  std::mt19937_64 random_;
  JobTraits traits_;
  std::vector<Line> lines_;
  double overhead_ = 0;
  double wander_size_ = 0;
  double wander_ = 0;
  int64_t step_ = 0;
  double seconds_ = 0;
  double first_total_ = 0;
};

}  // namespace memvigil::simulation
