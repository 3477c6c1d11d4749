#include "simulation/simulated_job.h"

#include <algorithm>
#include <cmath>

#include "base/units.h"

namespace memvigil::simulation {
namespace {

constexpr double kMebibyte = kMiB;
constexpr double kGibibyte = kGiB;
constexpr double kDay = 86400;

}  // namespace

// Evenly over the orders of magnitude.
double SimulatedJob::spread(double low, double high) {
  return std::exp(uniform(std::log(low), std::log(high)));
}

SimulatedJob::Line& SimulatedJob::add_line(Level level) {
  const double sample_bytes = happens(0.5) ? spread(kMebibyte / 4, 4 * kMebibyte) : 0;
  return lines_.emplace_back(Line{{std::move(level)}, sample_bytes});
}

SimulatedJob::SimulatedJob(uint64_t seed, bool leaks) : random_(seed) {
  traits_.headroom = spread(4 * kGibibyte, 128 * kGibibyte);
  traits_.step_seconds = spread(0.03, 3);
  traits_.steps = std::llround(spread(1000, 20000));
  overhead_ = uniform(1, 1.3);
  wander_size_ = spread(kMebibyte, 30 * kMebibyte);
  add_steady_use();
  const auto steps = static_cast<double>(traits_.steps);
  if (happens(0.3))
    add_sawtooth(spread(5, 100), spread(4 * kMebibyte, 512 * kMebibyte));  // garbage collection
  if (happens(0.3))
    add_sawtooth(spread(100, steps / 3), spread(kMebibyte, 512 * kMebibyte));  // an epoch's metrics
  if (happens(0.25)) add_filling_buffer();
  if (leaks) add_leak();
}

void SimulatedJob::add_steady_use() {
  const double model = spread(100 * kMebibyte, 8 * kGibibyte);
  add_line([=](double) { return model; });

  const double warm = spread(10 * kMebibyte, kGibibyte);
  const double warm_steps = spread(1, 30);
  add_line([=](double step) { return warm * -std::expm1(-step / warm_steps); });

  // Batches of varying length, and now and then a spike.
  const double batch = spread(kMebibyte, 500 * kMebibyte);
  const double variation = uniform(0, 0.8);
  add_line([=, this](double) { return batch * (1 + variation * uniform(-1, 1)) * (happens(0.01) ? 3 : 1); });

  const double pool = spread(10 * kMebibyte, 2 * kGibibyte);
  add_line([=](double) { return pool; }).turnover_steps = spread(10, 1000);

  // Something is built once, late: the first evaluation, or a checkpoint's buffers.
  const double late = spread(10 * kMebibyte, kGibibyte);
  const double late_step = uniform(0, static_cast<double>(traits_.steps));
  add_line([=](double step) { return step >= late_step ? late : 0; });
}

void SimulatedJob::add_sawtooth(double period, double height) {
  traits_.longest_tooth_steps = std::max<int64_t>(traits_.longest_tooth_steps, std::llround(period));
  traits_.highest_tooth = std::max(traits_.highest_tooth, height);
  add_line([=, this, start = 0.0, length = period](double step) mutable {
    if (step - start >= length) {
      start = step;
      length = period * uniform(0.85, 1.15);
    }
    return height * (step - start) / period;
  });
}

void SimulatedJob::add_filling_buffer() {
  traits_.has_filling_buffer = true;
  const double capacity = spread(50 * kMebibyte, traits_.headroom / 4);
  const double full_at = uniform(0.02, 0.7) * static_cast<double>(traits_.steps);
  if (happens(0.5)) {
    add_line([=](double step) { return capacity * std::min(step / full_at, 1.0); });
  } else {  // a cache, whose misses become rare
    add_line([=](double step) { return capacity * -std::expm1(-4 * step / full_at); });
  }
}

void SimulatedJob::add_leak() {
  traits_.leak_rate = spread(4 * kKiB, 100 * kMebibyte);
  if (happens(0.1)) {
    traits_.step_seconds = spread(15, 60);
    traits_.leak_start = std::llround(uniform(4, 5) * kDay / traits_.step_seconds);
  } else if (happens(0.3)) {
    traits_.leak_start = std::llround(spread(10, 5000));
  }
  traits_.steps = traits_.leak_start + 1'000'000;

  // It comes every step, or in lumps, as at each evaluation.
  const double lump_steps =
      happens(0.25) ? std::round(spread(2, std::min(200.0, traits_.headroom / 100 / traits_.leak_rate + 2)))
                    : 1;
  const auto share_of_leak = [=, this](double share) {
    return [=, this](double step) {
      const double age = std::max(step - static_cast<double>(traits_.leak_start), 0.0);
      return share * traits_.leak_rate * lump_steps * std::floor(age / lump_steps);
    };
  };
  const double place = uniform(0, 1);
  if (place < 0.25) {  // on a line that has other uses
    const auto line = static_cast<size_t>(uniform(0, static_cast<double>(lines_.size())));
    lines_[line].parts.emplace_back(share_of_leak(1));
    traits_.leaking_lines = {line};
    return;
  }
  const int count = place < 0.4 ? 12 : 1;  // as a kept graph is spread over a model's lines
  for (int index = 0; index < count; ++index) {
    traits_.leaking_lines.push_back(lines_.size());
    add_line(share_of_leak((count - index) / (count * (count + 1) / 2.0)));
  }
}

// Growth is sampled once and stays so. Blocks that turn over are sampled anew, so their error wanders.
LineLevel SimulatedJob::measure(Line& line) {
  double level = 0;
  for (const Level& part : line.parts) level += part(static_cast<double>(step_));
  const double error = std::sqrt(level * line.sample_bytes);
  if (line.sample_bytes > 0) {
    const double turnover = line.turnover_steps > 0 ? 1 / line.turnover_steps : 0;
    const double kept = std::min(level / std::max(line.last_level, 1.0), 1.0) * (1 - turnover);
    const double fresh = std::max(level - kept * kept * line.last_level, 0.0);
    const double samples =
        fresh > 0
            ? static_cast<double>(std::poisson_distribution<int64_t>(fresh / line.sample_bytes)(random_))
            : 0;
    line.estimate_error = kept * line.estimate_error + samples * line.sample_bytes - fresh;
  }
  line.last_level = level;
  return {static_cast<LineId>(&line - lines_.data()), Domain::host(),
          std::llround(std::max(level + line.estimate_error, 0.0)), std::llround(error)};
}

Observation SimulatedJob::take_step() {
  ++step_;
  seconds_ += traits_.step_seconds * uniform(0.8, 1.2);
  Observation observation{.moment = {step_, seconds_}, .at_step = true, .steps_taken = step_};
  DomainLevel host;
  double total = 0;
  double variance = 0;
  for (Line& line : lines_) {
    const LineLevel& level = observation.lines.emplace_back(measure(line));
    host.floor += level.floor;
    total += line.last_level;
    variance += std::pow(level.error, 2);
  }
  if (step_ == 1) first_total_ = total;
  host.peak = host.floor;
  host.error = std::llround(std::sqrt(variance));
  host.headroom = std::llround(std::max(traits_.headroom - (total - first_total_), 0.0));
  observation.domains = {host};
  // The allocator keeps a share more than is live, and that share wanders.
  wander_ = 0.99 * wander_ + wander_size_ * uniform(-0.25, 0.25);
  observation.kernel.resident_floor = observation.kernel.resident_peak =
      std::llround(total * overhead_ + wander_);
  return observation;
}

double SimulatedJob::leaked() const {
  return traits_.leak_rate * static_cast<double>(std::max<int64_t>(step_ - traits_.leak_start, 0));
}

}  // namespace memvigil::simulation
