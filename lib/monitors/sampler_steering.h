#pragma once

#include <cmath>

#include "monitors/monitor.h"

namespace memvigil {

// Tells the sampler how closely to look.
class SamplerSteering : public Monitor {
 public:
  explicit SamplerSteering(const MonitorContext& context) : context_(context) {}

  void observe(const Observation& observation) override;

 private:
  const MonitorContext& context_;
  int64_t resident_high_ = 0;
  double high_at_seconds_ = -INFINITY;
  int64_t high_at_step_ = 0;
};

}  // namespace memvigil
